package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/session/rpc"
)

// These are the ids of a client's requests. It makes one call, and waits for the response to each input.
const (
	helloID rpc.ID = iota + 1
	callID
	inputID
)

var errSupervisorGone = errors.New("the session's supervisor has gone")

// client is a connection to a session.
type client struct {
	dir      entry
	conn     *net.UnixConn
	messages *json.Decoder
	sending  sync.Mutex
}

// dial connects to a session, and sends hello. It changes no file.
func dial(name string) (_ *client, err error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	registry, err := registryDir()
	if err != nil {
		return nil, err
	}
	c := &client{}
	if c.dir.File, err = os.Open(filepath.Join(registry, name)); err == nil {
		if c.conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: c.dir.socket(), Net: "unix"}); err != nil {
			c.dir.Close()
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("no session named %s is running: it was never started, was stopped, or has reached a quota. sbxc ps lists the sessions, and sbxc start POLICY --name %[1]s starts one", name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach the session %s: %w", name, err)
	}
	if _, err := checkPeer(c.conn); err != nil {
		c.close()
		return nil, err
	}
	c.messages = json.NewDecoder(c.conn)
	c.send(new(helloID), rpc.MethodHello, rpc.Hello{Version: rpc.Version})
	return c, nil
}

func (c *client) close() {
	c.conn.Close()
	c.dir.Close()
}

// send sends a request, or without an id a notification. If the connection has failed, receive says so.
func (c *client) send(id *rpc.ID, method rpc.Method, params any) {
	text, _ := json.Marshal(params) // The parameters are plain data.
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = json.NewEncoder(c.conn).Encode(rpc.Message{JSONRPC: "2.0", ID: id, Method: method, Params: text})
}

// receive returns the result of the client's call, and passes each other message to a function until then.
func (c *client) receive(other func(rpc.Message)) (json.RawMessage, error) {
	for {
		var m rpc.Message
		switch err := c.messages.Decode(&m); {
		case err != nil:
			return nil, errSupervisorGone
		case m.Error != nil && (m.ID == nil || *m.ID != inputID):
			return nil, m.Error
		case m.ID != nil && *m.ID == callID:
			return m.Result, nil
		}
		other(m)
	}
}

// Stop ends a session, and returns once nothing of it is left and its name is free.
func Stop(name string) error {
	c, err := dial(name)
	if err != nil {
		// This clears the name of a supervisor that was killed.
		_, _ = List()
		return err
	}
	defer c.close()
	c.send(new(callID), rpc.MethodClose, struct{}{})
	_, err = c.receive(func(rpc.Message) {})
	// A session that has just ended by itself is as good as stopped.
	if failure, refused := errors.AsType[*rpc.Error](err); refused && failure.Code != rpc.CodeEnded {
		return err
	}
	return flock(c.dir.File, unix.LOCK_SH)
}
