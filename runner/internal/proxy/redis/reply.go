package redis

import (
	"errors"
	"io"
	"math"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const errGarbled = service.Fault("the server does not speak redis")

// The first bytes of the values that are one line, and of those that state a size.
const simple, sized = "+-:_#,(", "$!=*~>%|"

// Replies passes on what the server says, with the proxy's answers in their turns.
func (f *Filter) Replies(server io.Reader, client io.Writer) error {
	defer f.answers.End()
	p := service.NewPipe(server, client, longestLine)
	for {
		first, err := p.In.Peek(1)
		if err != nil {
			return err
		} else if !strings.Contains(simple+sized, string(first)) {
			return errors.Join(p.Out.Flush(), errGarbled)
		}
		// A push answers no request, and attributes belong to the reply after them.
		answer, swapped := "", false
		if first[0] != '>' && first[0] != '|' {
			answer, swapped = f.answers.Reply()
		}
		if swapped {
			p.Put([]byte(answer))
		}
		if err := value(p, !swapped); err != nil {
			return errors.Join(p.Out.Flush(), service.CutError{Cause: err})
		}
	}
}

// value reads one value of RESP2 or RESP3, and passes it on if keep is set. A count
// of the values that are due stands in for a stack, so depth costs nothing.
func value(p service.Pipe, keep bool) error {
	for due, nested := int64(1), false; due > 0; due, nested = due-1, true {
		line, err := p.Line()
		if err != nil {
			return err
		} else if len(line) == 0 || due > math.MaxInt64/2 {
			return errGarbled
		}
		kind := line[0]
		size, follows := service.Size(line[1:])
		if strings.IndexByte(simple, kind) >= 0 {
			follows = false
		} else if strings.IndexByte(sized, kind) < 0 || !follows && string(line[1:]) != "-1" {
			return errGarbled
		}
		if keep {
			p.Put(line)
		}
		switch {
		case !follows:
		case kind == '$' || kind == '!' || kind == '=':
			if err := p.Data(size, keep); err != nil {
				return err
			}
		case kind == '|' && nested:
			due += 2*int64(size) + 1
		case kind == '%' || kind == '|':
			due += 2 * int64(size)
		default:
			due += int64(size)
		}
	}
	return nil
}
