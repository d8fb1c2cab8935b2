package mcp

import (
	"fmt"
	"strings"
)

// keptOutput is the number of bytes returned from each end of an output stream.
const keptOutput = 32 << 10

// excerpt keeps the start and the end of what is written to it.
type excerpt struct {
	head, tail []byte
	size       int64
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.size += int64(len(p))
	n := min(keptOutput-len(e.head), len(p))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	e.tail = e.tail[max(len(e.tail)-keptOutput, 0):]
	return len(p), nil
}

func (e *excerpt) truncated() bool { return e.size > 2*keptOutput }

func (e *excerpt) String() string {
	gap := ""
	if e.truncated() {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", e.size-2*keptOutput)
	}
	return strings.ToValidUTF8(string(e.head)+gap+string(e.tail), "\uFFFD")
}
