package redis

import (
	"bytes"
	"io"
	"strconv"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// longestWord bounds an argument that the proxy has to look at.
const longestWord = 4 << 10

const errNotRedis = service.Refusal(`the rule speaks only redis; protocol = "tcp" allows anything`)

// request is a command whose first words have been read. The others are still on
// the wire, unless it came inline.
type request struct {
	service.Pipe
	words  [][]byte
	unread int
}

// begin reads the start of a command, which may have no words.
func (r *request) begin() error {
	line, err := r.Line()
	if err != nil {
		return err
	}
	ok := false
	if count, array := bytes.CutPrefix(line, []byte("*")); array {
		r.words = r.words[:0]
		r.unread, ok = service.Size(count)
	} else {
		r.words, ok = splitInline(line)
	}
	if !ok {
		return errNotRedis
	}
	return nil
}

func (r *request) count() int { return len(r.words) + r.unread }

// size reads the header of the next word.
func (r *request) size() (int, error) {
	line, err := r.Line()
	if err != nil {
		return 0, err
	}
	digits, bulk := bytes.CutPrefix(line, []byte("$"))
	size, ok := service.Size(digits)
	if r.unread--; !bulk || !ok {
		return 0, errNotRedis
	}
	return size, nil
}

// load reads until there are n words, or no more.
func (r *request) load(n int) error {
	for len(r.words) < n && r.unread > 0 {
		size, err := r.size()
		if err != nil {
			return err
		} else if size > longestWord {
			return errNotRedis
		}
		word := make([]byte, size)
		if _, err = io.ReadFull(r.In, word); err == nil {
			err = r.Data(0, false)
		}
		if err != nil {
			return err
		}
		r.words = append(r.words, word)
	}
	return nil
}

// finish reads the rest of the command. With keep it passes the whole on, framed
// anew, so that the server cannot divide the bytes otherwise than the proxy has.
func (r *request) finish(keep bool) error {
	if keep {
		r.header('*', r.count())
		for _, word := range r.words {
			r.header('$', len(word))
			r.Put(word)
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
		if err := r.Data(size, keep); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) header(kind byte, size int) {
	r.Put(strconv.AppendInt(append(r.Out.AvailableBuffer(), kind), int64(size), 10))
}

func isSpace(letter byte) bool { return letter == ' ' || '\t' <= letter && letter <= '\r' }

// splitInline divides a typed command into words, with the server's rules for quotes.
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

// unquote adds to a word what stands before the closing quote, which must end it.
func unquote(word, line []byte, quote byte) (whole, rest []byte, ok bool) {
	for len(line) > 0 {
		letter, size := line[0], 1
		switch {
		case letter == quote:
			return word, line[1:], len(line) == 1 || isSpace(line[1])
		case letter != '\\' || len(line) == 1 || quote == '\'' && line[1] != quote:
		default:
			letter, size = line[1], 2
			if i := bytes.IndexByte([]byte("nrtba"), letter); i >= 0 {
				letter = "\n\r\t\b\a"[i]
			} else if letter == 'x' && len(line) >= 4 {
				if code, err := strconv.ParseUint(string(line[2:4]), 16, 8); err == nil {
					letter, size = byte(code), 4
				}
			}
		}
		word, line = append(word, letter), line[size:]
	}
	return nil, nil, false
}
