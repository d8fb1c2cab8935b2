package redis

import (
	"errors"
	"io"
	"math"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const errMalformed = service.ProtocolError("the server's reply is not valid redis")

// These are the first bytes of the types that take one line, and of the types that state a
// size.
const simple, sized = "+-:_#,(", "$!=*~>%|"

// copyReplies forwards the server's replies, with the proxy's own in their positions.
func (f *filter) copyReplies(server io.Reader, client io.Writer) error {
	defer f.replies.Close()
	p := service.NewPipe(server, client, maxLine)
	for {
		first, err := p.In.Peek(1)
		if err != nil {
			return err
		} else if !strings.Contains(simple+sized, string(first)) {
			return errors.Join(p.Out.Flush(), errMalformed)
		}
		// A push answers no request, and attributes belong to the reply after them.
		own, replaced := "", false
		if first[0] != '>' && first[0] != '|' {
			own, replaced = f.replies.CountReply()
		}
		if replaced {
			p.WriteLine([]byte(own))
		}
		if err := copyValue(p, !replaced); err != nil {
			return errors.Join(p.Out.Flush(), service.TruncatedError{Cause: err})
		}
	}
}

// copyValue reads one RESP2 or RESP3 value, and forwards it if keep is set. It counts the
// values that remain and keeps no stack, so deep nesting costs no memory.
func copyValue(p service.Pipe, keep bool) error {
	for remaining, nested := int64(1), false; remaining > 0; remaining, nested = remaining-1, true {
		line, err := p.ReadLine()
		if err != nil {
			return err
		} else if len(line) == 0 || remaining > math.MaxInt64/2 {
			return errMalformed
		}
		kind := line[0]
		size, follows := service.ParseSize(line[1:])
		if strings.IndexByte(simple, kind) >= 0 {
			follows = false
		} else if strings.IndexByte(sized, kind) < 0 || !follows && string(line[1:]) != "-1" {
			return errMalformed
		}
		if keep {
			p.WriteLine(line)
		}
		switch {
		case !follows:
		case kind == '$' || kind == '!' || kind == '=':
			if err := p.CopyData(size, keep); err != nil {
				return err
			}
		case kind == '|' && nested:
			remaining += 2*int64(size) + 1
		case kind == '%' || kind == '|':
			remaining += 2 * int64(size)
		default:
			remaining += int64(size)
		}
	}
	return nil
}
