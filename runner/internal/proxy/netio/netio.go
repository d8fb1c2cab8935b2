// Package netio holds the socket helpers, timeouts and errors that all parts of the egress
// proxy share.
package netio

import (
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// BufferSize is the size of the buffers that data is copied through.
	BufferSize = 32 << 10
	// FlushTimeout is how long a closing connection that holds no upload has to finish.
	FlushTimeout = time.Second
	// HalfOpenTimeout is how long a server may be idle once the workload has finished
	// sending. TCP does not show whether the workload is still reading or has exited. It is
	// also how long a server may accept no byte of an upload that the workload has left behind.
	HalfOpenTimeout = 2 * time.Minute
)

// ErrReceiverGone reports that a copy ended because its destination accepts no more data.
var ErrReceiverGone = errors.New("the receiver has closed the connection")

// QuotaError reports that quota.upload or quota.download is used up.
type QuotaError string

func (e QuotaError) Error() string { return string(e) }

// IsQuotaError reports whether err is or wraps a [QuotaError].
func IsQuotaError(err error) bool { return errors.As(err, new(QuotaError)) }

var buffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// GetBuffer takes a buffer from a shared pool.
func GetBuffer() *[BufferSize]byte { return buffers.Get().(*[BufferSize]byte) }

// PutBuffer returns a buffer to the pool.
func PutBuffer(buffer *[BufferSize]byte) { buffers.Put(buffer) }

// Reset closes a connection with a TCP reset, so that its peer sees an error and not EOF.
func Reset(conn net.Conn) {
	if tcp := Socket(conn); tcp != nil {
		_ = tcp.SetLinger(0) // fails only on a closed socket
		// A TLS layer would announce a clean end if its socket were still open.
		tcp.Close()
	}
	conn.Close()
}

// CloseWrite half-closes each layer that supports it, such as TLS and the socket beneath.
func CloseWrite(layers ...net.Conn) {
	for _, layer := range layers {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // the reading side reports any failure
		}
	}
}

// ReplayConn is a connection that first returns the bytes that were already read from it.
type ReplayConn struct {
	net.Conn
	Unread []byte
}

func (r *ReplayConn) Read(p []byte) (int, error) {
	if len(r.Unread) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.Unread)
	r.Unread = r.Unread[n:]
	return n, nil
}

// NetConn returns the underlying connection.
func (r *ReplayConn) NetConn() net.Conn { return r.Conn }
