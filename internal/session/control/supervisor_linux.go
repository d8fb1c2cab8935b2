package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/session/rpc"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// acceptPause is the wait after a failed accept, as when descriptors have run out.
const acceptPause = 100 * time.Millisecond

// Supervise is the process that [Detach] starts. It opens a session, and serves it until it ends.
func Supervise(ctx context.Context, request launch.Request, name string, ports runner.PortMode) error {
	if err := checkName(name); err != nil {
		return err
	}
	caller, err := findCaller()
	if err != nil {
		return err
	}
	launcher, err := launch.Prepare(request)
	if err != nil {
		return err
	}
	dir, err := claim(name)
	if err != nil {
		return err
	}
	release := sync.OnceFunc(dir.release)
	defer release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir.socket(), Net: "unix"})
	if err != nil {
		return fmt.Errorf("cannot make the session's socket in %s: %w; set XDG_STATE_HOME to a directory on a local disk", dir.Name(), err)
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	session, err := open(ctx, cancel, launcher, ports, caller)
	if err != nil {
		caller.restoreStderr()
		return err
	}
	if err = dir.describe(describe(name, request.Options.Tenant, session)); err == nil {
		err = caller.announce(name)
	}
	if err != nil {
		caller.restoreStderr()
		_, lost := session.Close()
		return errors.Join(err, lost)
	}
	go func() {
		<-session.Done()
		listener.Close()
		release()
	}()
	serve(session, listener)
	_, err = session.Wait()
	return err
}

// open passes warnings on to the caller, and gives up if that exits, as while the session waits for a pool.
func open(ctx context.Context, cancel context.CancelCauseFunc, launcher *launch.Launcher, ports runner.PortMode, c *caller) (*launch.Session, error) {
	if err := dropStreams(); err != nil {
		return nil, err
	}
	stop, err := c.whenGone(func() { cancel(errors.New("sbxc start was interrupted")) })
	if err != nil {
		return nil, err
	}
	defer stop()
	return launcher.Open(ctx, launch.SessionOptions{Ports: ports, Notify: func(e runner.Event) {
		// Once the session is ready this file is closed, and only the audit log has the events.
		if e.Kind == runner.Warning {
			fmt.Fprintln(c.stderr, "sbxc: warning:", plain.Line(e.Message))
		}
	}})
}

func describe(name, tenant string, session *launch.Session) Description {
	p, now := session.Resolution.Decider.Policy(), time.Now().UTC()
	d := Description{
		Name: name, Session: session.ID, Policy: p.Name, Workspace: session.Workspace(), Tenant: tenant, PID: os.Getpid(),
		Started: now, Ports: map[uint16]string{},
	}
	if timeout := p.Quota(policy.QuotaTimeout); !timeout.Unlimited {
		d.Expires = now.Add(time.Duration(timeout.Value))
	}
	for _, listen := range p.Network.Listen {
		if address, err := session.Port(listen.Port); err == nil {
			d.Ports[listen.Port] = address.String()
		}
	}
	return d
}

// serve returns once the listener is closed and every client has had its last response.
func serve(session *launch.Session, listener *net.UnixListener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		clients.Go(func() {
			defer conn.Close()
			if err := checkClient(conn); err != nil {
				// A client that has gone needs no reason.
				_ = json.NewEncoder(conn).Encode(map[string]any{"jsonrpc": "2.0", "id": nil, "error": rpc.Error{Code: rpc.CodeRefused, Message: err.Error()}})
				return
			}
			// A signal ends the session, and with it this call, so that each command gets its result.
			rpc.Serve(context.Background(), session, conn, conn)
		})
	}
}
