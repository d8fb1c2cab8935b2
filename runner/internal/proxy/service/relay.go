package service

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// serverReadSize is the least that a server reads at once. It is PostgreSQL's.
const serverReadSize = 8 << 10

var errTailDropped = errors.New("the command closed the connection without reading the replies, so its last requests may be lost; the connection was reset")

// CopyFunc copies one direction of a connection until it ends, and may filter it.
type CopyFunc func(from io.Reader, to io.Writer) error

// RelayFiltered runs both directions until they end. It returns the error that the client
// has not been sent yet: the client's own violation of the protocol, or the server's failure.
func (c *Conn) RelayFiltered(requests, replies CopyFunc) error {
	_ = c.Client.SetDeadline(time.Time{}) // the copies report any failure
	_ = c.Socket.SetDeadline(time.Time{})
	server := &halfOpenConn{Conn: c.Outside}
	requestsDone, repliesDone := make(chan error, 1), make(chan struct{})
	client, end := &netio.LenientWriter{To: c.Inside}, c.BeginUpload()
	go func() {
		from := &requestReader{from: c.Inside}
		err := requests(from, receiver{c.Outside})
		server.startIdleTimeout()
		// The server's queue empties first, because TLS allows its closing alert only five seconds.
		sent, ended := c.AwaitSent(), errors.Is(err, io.EOF) && !client.WasReset()
		if !ended && from.behind && !errors.As(err, new(Refusal)) && c.UploadErr() == nil {
			c.AbandonUpload(errTailDropped)
		}
		end(sent && ended)
		netio.CloseWrite(c.Outside, c.Socket.NetConn())
		// A server drops the requests that it has yet to read when a reply meets a closed socket,
		// so after more than one read's worth it gets time to finish and close.
		if from.size > serverReadSize {
			select {
			case <-repliesDone:
			case <-time.After(netio.FlushTimeout):
			}
		}
		c.DoneSending()
		if client.Uploaded.Store(true); client.Failed.Load() {
			_ = c.Socket.SetReadDeadline(time.Now())
		}
		requestsDone <- err
	}()
	err := replies(server, client)
	close(repliesDone)
	truncated := errors.As(err, new(TruncatedError))
	// Once the client has finished sending, even a reset from the server is a normal end.
	ended := errors.Is(err, io.EOF) && !truncated || server.halfOpen.Load() && !errors.As(err, new(ProtocolError))
	_ = c.Client.SetReadDeadline(time.Now())
	_ = c.Socket.SetWriteDeadline(time.Now())
	switch requestErr := <-requestsDone; {
	case errors.As(requestErr, new(Refusal)) && !truncated:
		return requestErr
	case ended, errors.Is(err, netio.ErrReceiverGone):
		return nil
	}
	return err
}

// Finish ends the client's connection. If err is set, Finish records it and sends it to the
// client, in the form that encode returns. After a [TruncatedError] it resets the connection.
func (c *Conn) Finish(err error, encode func(text string) []byte) {
	switch {
	case err == nil:
		c.SendAndClose(nil)
	case errors.As(err, new(TruncatedError)):
		c.Report(err)
		netio.Reset(c.Client)
	default:
		c.SendAndClose(encode(c.Report(err)))
	}
}

// SendAndClose sends the client a final message, and then discards its input. Closing a
// socket that has unread bytes would reset it, and the client would lose the message.
func (c *Conn) SendAndClose(message []byte) {
	c.DoneSending()
	_ = c.Client.SetDeadline(time.Now().Add(netio.FlushTimeout)) // the write reports any failure
	if _, err := c.Inside.Write(message); err == nil {
		netio.CloseWrite(c.Inside, c.Client)
		_, _ = io.Copy(io.Discard, c.Client)
	}
}

// requestReader reads from a client, and notes whether the client may have lost data. A socket
// that is closed with a reply unread, or gets one later, is reset and drops what it has not sent.
// It holds such data only while the proxy has not read all that came before.
type requestReader struct {
	from net.Conn
	size int64
	// behind is set if there was still data to read when the connection ended.
	behind bool
}

func (r *requestReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.size += int64(n); n > 0 && !r.behind {
		state, _ := netio.StateOf(r.from)
		r.behind = state.Ended
	}
	return n, err
}

// receiver returns [netio.ErrReceiverGone] for any failed write, so that the failure can be
// told apart from a failed read.
type receiver struct{ io.Writer }

func (r receiver) Write(p []byte) (int, error) {
	n, err := r.Writer.Write(p)
	if err != nil {
		err = netio.ErrReceiverGone
	}
	return n, err
}

// halfOpenConn is a server connection whose reads time out after [netio.HalfOpenTimeout],
// once the client has finished sending.
type halfOpenConn struct {
	net.Conn
	halfOpen atomic.Bool
}

func (c *halfOpenConn) startIdleTimeout() {
	c.halfOpen.Store(true)
	_ = c.SetReadDeadline(time.Now().Add(netio.HalfOpenTimeout)) // fails only on a closed socket
}

func (c *halfOpenConn) Read(p []byte) (int, error) {
	if c.halfOpen.Load() {
		c.startIdleTimeout()
	}
	return c.Conn.Read(p)
}
