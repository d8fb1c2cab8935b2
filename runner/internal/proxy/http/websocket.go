package http

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// switchToWebSocket relays between the client and a server that has accepted the upgrade. No
// other protocol is allowed, because it could carry requests that the proxy never sees.
func (s *session) switchToWebSocket(out http.ResponseWriter, r *http.Request, response *http.Response, mask secrets.Mask) error {
	body, ok := response.Body.(*http1Body)
	if !ok || !isWebSocket(r) || r.ContentLength != 0 || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return errors.New("the server switched to a protocol that was not requested")
	}
	client, buffered, err := http.NewResponseController(out).Hijack()
	if err != nil {
		return err
	}
	server := body.conn
	var sending sync.WaitGroup
	defer sending.Wait()
	defer server.socket.Close()
	defer client.Close()
	mask.Header(response.Header)
	// Flush reports a failed write. A failed copy just ends the connection.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() != nil {
		return nil
	}
	replies, end := &netio.LenientWriter{To: client}, s.conn.BeginUpload()
	sending.Go(func() {
		_, err := io.Copy(server.conn, buffered.Reader)
		end(s.conn.AwaitSent() && err == nil && !replies.WasReset())
		replies.Uploaded.Store(true)
		s.conn.DoneSending()
		_ = server.socket.SetReadDeadline(time.Now().Add(netio.FlushTimeout))
	})
	if len(mask) == 0 {
		_, _ = io.Copy(replies, server.in)
	} else {
		_ = maskFrames(bufio.NewWriter(replies), server.in, mask)
	}
	return nil
}

// The first two bytes of a frame, from RFC 6455, section 5.2.
const (
	frameFinal     = 0x80
	frameExtension = 0x70
	frameOpcode    = 0x0f
	frameControl   = 0x08
	frameMasked    = 0x80
	length16       = 126
	length64       = 127
)

var errFrame = errors.New("the WebSocket frame cannot be searched for secrets")

// maskFrames copies a server's frames with secrets masked, even a secret that spans the
// fragments of a message. A long frame is split into several fragments.
func maskFrames(to *bufio.Writer, from io.Reader, mask secrets.Mask) error {
	buffer := netio.GetBuffer()
	defer netio.PutBuffer(buffer)
	message := &secrets.Stream{Mask: mask}
	for {
		first, size, err := readFrameHeader(from)
		if err != nil {
			return err
		}
		stream := message
		if first&frameControl != 0 {
			stream = &secrets.Stream{Mask: mask}
		}
		for opcode, more := first&frameOpcode, true; more; opcode = 0 {
			piece := buffer[:min(size, netio.BufferSize)]
			if _, err := io.ReadFull(from, piece); err != nil {
				return err
			}
			size -= uint64(len(piece))
			if more = size > 0; !more {
				opcode |= first & frameFinal
			}
			if err := writeFrame(to, opcode, stream.Next(piece, opcode&frameFinal != 0)); err != nil {
				return err
			}
		}
	}
}

func readFrameHeader(from io.Reader) (first byte, size uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return 0, 0, err
	}
	switch size = uint64(head[1]); {
	case head[0]&frameExtension != 0 || head[1]&frameMasked != 0 || head[0]&frameControl != 0 && (size >= length16 || head[0]&frameFinal == 0):
		err = errFrame
	case size == length16:
		var short uint16
		err = binary.Read(from, binary.BigEndian, &short)
		size = uint64(short)
	case size == length64:
		err = binary.Read(from, binary.BigEndian, &size)
	}
	return head[0], size, err
}

func writeFrame(to *bufio.Writer, first byte, payload []byte) error {
	head := append(to.AvailableBuffer(), first)
	switch size := len(payload); {
	case size < length16:
		head = append(head, byte(size))
	case size <= 0xffff:
		head = binary.BigEndian.AppendUint16(append(head, length16), uint16(size))
	default:
		head = binary.BigEndian.AppendUint64(append(head, length64), uint64(size))
	}
	// Flush reports a failed write.
	_, _ = to.Write(head)
	_, _ = to.Write(payload)
	return to.Flush()
}
