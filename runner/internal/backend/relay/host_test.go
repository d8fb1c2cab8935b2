package relay

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

func frames(messages ...message) (all []byte) {
	for _, m := range messages {
		all = append(all, protocol.Frame(&m)...)
	}
	return all
}

// hear has a host that has ordered command 1 listen to a guest's bytes. Nobody reads the command's output.
func hear(t *testing.T, fromGuest []byte) (reports []*protocol.Report, ended protocol.Ended) {
	t.Helper()
	report := func(r *protocol.Report, _ ...protocol.Descriptor) { reports = append(reports, r) }
	h, err := Connect(bytes.NewReader(slices.Concat(frames(message{Started: true}), fromGuest)), io.Discard, report)
	if err != nil {
		t.Fatal(err)
	}
	var stdio protocol.Descriptors
	for _, name := range []protocol.DescriptorName{protocol.Stdin, protocol.Stdout, protocol.Stderr} {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			t.Fatal(err)
		}
		if name == protocol.Stdin {
			slices.Reverse(ends[:])
		}
		defer unix.Close(ends[0])
		stdio = append(stdio, protocol.Descriptor{Name: name, FD: ends[1]})
	}
	h.Order(&protocol.Order{Start: &protocol.Process{ID: 1, Args: []string{"tool"}}}, stdio)
	ended = h.listen()
	for id := range h.commands {
		h.forget(id)
	}
	return reports, ended
}

var (
	started = message{Process: 1, Started: true}
	exited  = message{Process: 1, Ended: &protocol.Ended{}}
	gone    = message{Process: 1, Gone: true}
	output  = message{Process: 1, Chunk: &chunk{Stream: stdout, Data: make([]byte, chunkSize)}}
)

func TestAGuestThatBreaksARuleEndsTheSession(t *testing.T) {
	if reports, ended := hear(t, frames(started, output, exited, gone)); len(reports) != 3 || ended.Fault != "" || ended.Lost == "" {
		t.Fatalf("a guest that keeps the rules gave %d reports and %+v", len(reports), ended)
	}
	for name, sent := range map[string][]byte{
		"a huge message":          {0xff, 0xff, 0xff, 0xff},
		"garbage":                 {1, 0, 0, 0, 0xff},
		"a command of its own":    frames(message{Process: 2, Started: true}),
		"a second start":          frames(started, started),
		"an end before the start": frames(exited),
		"a second end":            frames(started, exited, exited),
		"gone before the end":     frames(started, gone),
		"a fourth stream":         frames(started, message{Process: 1, Chunk: &chunk{Stream: 3}}),
		"data on standard input":  frames(started, message{Process: 1, Chunk: &chunk{Stream: stdin, Data: []byte("x")}}),
		"a flood":                 frames(append([]message{started}, slices.Repeat([]message{output}, 40)...)...),
		"a quota that is init's":  frames(message{Ended: &protocol.Ended{Quota: policy.QuotaDisk}}),
	} {
		if _, ended := hear(t, sent); ended.Fault == "" {
			t.Errorf("%s gave %+v", name, ended)
		}
	}
}

func TestAGuestSaysOnlyWhatItCanKnow(t *testing.T) {
	reports, _ := hear(t, frames(started, message{Process: 1, Ended: &protocol.Ended{Status: 256, Quota: policy.QuotaTimeout, Fault: "forged"}}))
	if got := *reports[1].Ended; got != (protocol.Ended{Status: 256}) {
		t.Errorf("the end is %+v", got)
	}
	reports, _ = hear(t, frames(message{Process: 1, Failed: &protocol.Failure{Stage: protocol.StageExec, Program: "/etc/shadow", Message: "\x1b[2J"}}))
	if got := reports[0].Failed; got.Program != "tool" || got.Message[0] == '\x1b' {
		t.Errorf("the failure is %+v", got)
	}
}

func FuzzHost(f *testing.F) {
	f.Add(frames(started, message{Process: 1, Chunk: &chunk{Stream: stderr, Data: []byte("x")}}, exited, gone))
	f.Add(frames(message{Lookup: new(policy.Host("example.com"))}, message{Process: 1, Failed: &protocol.Failure{Message: "no"}}))
	f.Fuzz(func(t *testing.T, fromGuest []byte) {
		reports, _ := hear(t, fromGuest)
		for _, r := range reports {
			if r.Process != 1 && r.Tries == nil {
				t.Fatalf("the guest spoke for the session or for another command: %+v", r)
			}
		}
	})
}
