package redis

import (
	"bytes"
	"io"
	"strconv"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// maxArgument bounds an argument that the proxy must inspect.
const maxArgument = 4 << 10

const errNotRedis = service.Refusal(`the rule allows only redis; protocol = "tcp" allows anything`)

// request is a command whose first arguments, starting with its name, have been read. The rest
// are still unread, unless the command was inline.
type request struct {
	service.Pipe
	args   [][]byte
	unread int
}

// begin reads the start of a command, which may be empty.
func (r *request) begin() error {
	line, err := r.ReadLine()
	if err != nil {
		return err
	}
	ok := false
	if count, array := bytes.CutPrefix(line, []byte("*")); array {
		r.args = r.args[:0]
		r.unread, ok = service.ParseSize(count)
	} else {
		r.args, ok = splitInline(line)
	}
	if !ok {
		return errNotRedis
	}
	return nil
}

func (r *request) count() int { return len(r.args) + r.unread }

// size reads the header of the next argument.
func (r *request) size() (int, error) {
	line, err := r.ReadLine()
	if err != nil {
		return 0, err
	}
	digits, bulk := bytes.CutPrefix(line, []byte("$"))
	size, ok := service.ParseSize(digits)
	if r.unread--; !bulk || !ok {
		return 0, errNotRedis
	}
	return size, nil
}

// load reads until there are n arguments, or until the command ends.
func (r *request) load(n int) error {
	for len(r.args) < n && r.unread > 0 {
		size, err := r.size()
		if err != nil {
			return err
		} else if size > maxArgument {
			return errNotRedis
		}
		word := make([]byte, size)
		if _, err = io.ReadFull(r.In, word); err == nil {
			err = r.CopyData(0, false)
		}
		if err != nil {
			return err
		}
		r.args = append(r.args, word)
	}
	return nil
}

// finish reads the rest of the command. If keep is set, it forwards the whole command with new
// framing, so that the server cannot split the bytes differently than the proxy did.
func (r *request) finish(keep bool) error {
	if keep {
		r.header('*', r.count())
		for _, word := range r.args {
			r.header('$', len(word))
			r.WriteLine(word)
		}
	}
	for r.unread > 0 {
		size, err := r.size()
		if err != nil {
			return err
		}
		if keep {
			r.header('$', size)
		}
		if err := r.CopyData(size, keep); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) header(kind byte, size int) {
	r.WriteLine(strconv.AppendInt(append(r.Out.AvailableBuffer(), kind), int64(size), 10))
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// splitInline splits an inline command into arguments, with the server's rules for quotes.
func splitInline(line []byte) (words [][]byte, ok bool) {
	for len(line) > 0 {
		if isSpace(line[0]) {
			line = line[1:]
			continue
		}
		var word []byte
		for len(line) > 0 && !isSpace(line[0]) {
			if first := line[0]; first != '"' && first != '\'' {
				word, line = append(word, first), line[1:]
			} else if word, line, ok = unquote(word, line[1:], first); !ok {
				return nil, false
			}
		}
		words = append(words, word)
	}
	return words, true
}

// unquote appends the text before the closing quote to word. That quote must end the argument.
func unquote(word, line []byte, quote byte) (whole, rest []byte, ok bool) {
	for len(line) > 0 {
		b, size := line[0], 1
		switch {
		case b == quote:
			return word, line[1:], len(line) == 1 || isSpace(line[1])
		case b != '\\' || len(line) == 1 || quote == '\'' && line[1] != quote:
		default:
			b, size = line[1], 2
			if i := bytes.IndexByte([]byte("nrtba"), b); i >= 0 {
				b = "\n\r\t\b\a"[i]
			} else if b == 'x' && len(line) >= 4 {
				if code, err := strconv.ParseUint(string(line[2:4]), 16, 8); err == nil {
					b, size = byte(code), 4
				}
			}
		}
		word, line = append(word, b), line[size:]
	}
	return nil, nil, false
}
