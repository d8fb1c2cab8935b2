package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

const (
	interimLimit = 16
	// sendWait is how long an answered request has to finish leaving, if its
	// connection is to be kept.
	sendWait = 50 * time.Millisecond
)

// lane is an HTTP/1.1 connection to a server. [http.Transport] would do, but it
// prints to the process's log whatever a server sends past the end of an answer,
// and that may echo a secret.
type lane struct {
	conn net.Conn
	// socket lies beneath conn, or is it.
	socket *serverConn
	limit  io.LimitedReader
	in     *bufio.Reader
	out    *bufio.Writer
}

func newLane(conn net.Conn, socket *serverConn) *lane {
	l := &lane{conn: conn, socket: socket, limit: io.LimitedReader{R: conn}}
	l.in, l.out = bufio.NewReader(&l.limit), bufio.NewWriter(conn)
	return l
}

// alive reports whether the server has kept quiet since its last answer, and closes
// the lane if not.
func (l *lane) alive() bool {
	quiet := l.in.Buffered() == 0
	if socket, ok := l.socket.Conn.(syscall.Conn); ok && quiet {
		raw, err := socket.SyscallConn()
		if err != nil || raw.Control(func(fd uintptr) {
			_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			quiet = errors.Is(err, unix.EAGAIN)
		}) != nil {
			quiet = false
		}
	}
	if !quiet {
		l.socket.Close()
	}
	return quiet
}

// roundTrip sends a request while it waits for the answer. Closing the answer's body
// calls release, with nil if the lane is of no more use. An error closes the lane.
func (l *lane) roundTrip(request *http.Request, toProxy bool, release func(*lane)) (*http.Response, error) {
	stop := context.AfterFunc(request.Context(), func() { l.socket.Close() })
	// A server that expects no body would take this one for the next request.
	request.Close = request.Body != nil && policy.Method(request.Method).ReadOnly()
	sent := make(chan error, 1)
	send := func() {
		write := request.Write
		if toProxy {
			write = request.WriteProxy
		}
		err := write(l.out)
		if err == nil {
			err = l.out.Flush()
		}
		// After most failures an answer is still to be read, but this server knows of none.
		if err != nil && l.socket.owner.gate.upload.exhausted() {
			l.socket.Close()
		}
		sent <- err
	}
	if request.Body == nil {
		send()
	} else {
		go send()
	}
	response, err := l.readResponse(request)
	if err != nil {
		stop()
		l.socket.Close()
		if upload := l.socket.owner.gate.upload; upload.exhausted() {
			err = upload.err
		}
		return nil, err
	}
	response.Body = &laneBody{lane: l, content: response.Body, ended: response.Body == http.NoBody, done: func(whole bool) {
		if stop() && whole && !request.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols && succeeds(sent) {
			release(l)
			return
		}
		l.socket.Close()
		release(nil)
	}}
	return response, nil
}

func succeeds(sent <-chan error) bool {
	select {
	case err := <-sent:
		return err == nil
	case <-time.After(sendWait):
		return false
	}
}

// readResponse skips interim answers, such as 100 Continue.
func (l *lane) readResponse(request *http.Request) (*http.Response, error) {
	l.limit.N = largestHeader
	for range interimLimit {
		response, err := http.ReadResponse(l.in, request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			l.limit.N = math.MaxInt64
			return response, err
		}
	}
	return nil, errors.New("too many interim answers")
}

// laneBody returns a lane back when it is closed, and never drains it.
type laneBody struct {
	lane    *lane
	content io.Reader
	ended   bool
	done    func(whole bool)
}

func (b *laneBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	b.ended = b.ended || errors.Is(err, io.EOF)
	return n, err
}

func (b *laneBody) Close() error {
	b.done(b.ended)
	return nil
}
