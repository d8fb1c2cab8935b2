package proxy

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// dismiss sends the client its last words. Closing a socket with unread bytes would
// reset it, and lose them.
func (s *serviceConn) dismiss(words []byte) {
	s.sent()
	_ = s.client.SetDeadline(time.Now().Add(flushTime)) // the write meets any failure
	if _, err := s.inside.Write(words); err == nil {
		closeWrite(s.inside, s.client)
		_, _ = io.Copy(io.Discard, s.client)
	}
}

// closeWrite ends one direction of TLS, if there is any, and of the socket beneath.
func closeWrite(layers ...net.Conn) {
	for _, layer := range layers {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // the other direction meets any failure
		}
	}
}

// pump carries one direction of a conversation until that ends.
type pump func(from io.Reader, to io.Writer) error

// converse runs both directions. It gives the error that the client is yet to hear
// of: that it left the protocol, or that the server did.
func (s *serviceConn) converse(requests, replies pump) error {
	_ = s.client.SetDeadline(time.Time{}) // the pumps meet any failure
	_ = s.socket.SetDeadline(time.Time{})
	server := &idling{Conn: s.outside}
	requested := make(chan error, 1)
	go func() {
		err := requests(s.inside, delivery{s.outside})
		server.start()
		closeWrite(s.outside, s.socket.Conn)
		s.sent()
		requested <- err
	}()
	err := replies(server, delivery{s.inside})
	cut := errors.As(err, new(service.CutError))
	// Once the client has finished, a server may go in any way that it likes.
	ended := errors.Is(err, io.EOF) && !cut || server.started.Load() && !errors.As(err, new(service.Fault))
	// What a client sent before it went may still be on its way to the server.
	var grace time.Duration
	if errors.Is(err, errUndelivered) {
		grace = flushTime
	}
	_ = s.client.SetReadDeadline(time.Now().Add(grace))
	_ = s.socket.SetWriteDeadline(time.Now().Add(grace))
	switch requestErr := <-requested; {
	case errors.As(requestErr, new(service.Refusal)) && !cut:
		return requestErr
	case ended, errors.Is(err, errUndelivered):
		return nil
	}
	return err
}

// finish ends a conversation, with the error in the protocol's form if there is one.
func (s *serviceConn) finish(err error, form func(words string) []byte) {
	switch {
	case err == nil:
		s.dismiss(nil)
	case errors.As(err, new(service.CutError)):
		s.report(err)
		reset(s.client)
	default:
		s.dismiss(form(s.report(err)))
	}
}

// delivery tells a receiver's failure from a sender's.
type delivery struct{ io.Writer }

func (d delivery) Write(p []byte) (int, error) {
	n, err := d.Writer.Write(p)
	if err != nil {
		err = errUndelivered
	}
	return n, err
}

// idling is a server that, once started, may stay silent only for [halfOpenIdle].
type idling struct {
	net.Conn
	started atomic.Bool
}

func (i *idling) start() {
	i.started.Store(true)
	_ = i.SetReadDeadline(time.Now().Add(halfOpenIdle)) // fails only once closed
}

func (i *idling) Read(p []byte) (int, error) {
	if i.started.Load() {
		i.start()
	}
	return i.Conn.Read(p)
}
