package service

import "net"

// waitingAnswers bounds the answers that wait for their turn.
const waitingAnswers = 1024

// Answers puts the proxy's own answers in their place among a server's. For a request
// that it answers itself, the proxy sends the server a harmless one, and swaps the
// reply. One goroutine counts requests, and another replies.
type Answers struct {
	waiting chan answer
	ended   chan struct{}

	requests, replies uint64
	next              answer
}

type answer struct {
	// turn counts from 1.
	turn uint64
	line string
}

// NewAnswers starts both counts at zero.
func NewAnswers() *Answers {
	return &Answers{waiting: make(chan answer, waitingAnswers), ended: make(chan struct{})}
}

// Request counts a request that the server answers.
func (a *Answers) Request() { a.requests++ }

// Swap sends a stand-in request through the pipe, whose reply is to give way to line.
func (a *Answers) Swap(p Pipe, standIn, line string) error {
	if a.requests++; len(a.waiting) == cap(a.waiting) {
		if err := p.Out.Flush(); err != nil {
			return err
		}
	}
	select {
	case a.waiting <- answer{a.requests, line}:
		p.Put([]byte(standIn))
		return nil
	case <-a.ended:
		return net.ErrClosed
	}
}

// Reply counts a reply, and returns the line that takes its place, if one does.
func (a *Answers) Reply() (line string, swapped bool) {
	if a.replies++; a.next.turn < a.replies {
		select {
		case a.next = <-a.waiting:
		default:
		}
	}
	return a.next.line, a.next.turn == a.replies
}

// End says that no more replies come.
func (a *Answers) End() { close(a.ended) }
