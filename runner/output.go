package runner

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/streams/redact"
)

// Redact masks the credentials in a text, by the rules that output.redact uses. The
// messages of events are not masked, and may quote the workload.
func Redact(text string) string { return redact.Text(text) }

// outputPause is the silence after which an unfinished line is shown.
const outputPause = 15 * time.Millisecond

// outlet says how to carry one of the workload's outputs.
type outlet struct {
	to     io.Writer
	redact bool
	// typed counts the keys that a terminal may be about to echo. It is nil for a pipe.
	typed *atomic.Int64
}

func (s *Sandbox) redacts(stream policy.Stream) bool {
	return s.policy.Output != nil && slices.Contains(s.policy.Output.Redact, stream)
}

func (s *Sandbox) countsOutput() bool { return !s.policy.Quota(policy.QuotaOutput).Unlimited }

// filtersOutput reports whether any output must pass through the supervisor.
func (s *Sandbox) filtersOutput() bool {
	return s.countsOutput() || s.redacts(policy.Stdout) || s.redacts(policy.Stderr)
}

// charge counts output against its quota, and returns the part that is within it.
func (s *Sandbox) charge(size int) (within int) {
	limit := s.policy.Quota(policy.QuotaOutput)
	over := s.streams.written.Add(int64(size)) - limit.Value
	if limit.Unlimited || over <= 0 {
		return size
	}
	s.stop(s.overQuota(policy.QuotaOutput))
	return int(max(int64(size)-over, 0))
}

// carry copies an output until the workload is gone or the writer fails.
func (s *Sandbox) carry(from *os.File, o outlet) {
	var masker redact.Stream
	buffer := make([]byte, 32<<10)
	for cut := false; ; {
		n, err := from.Read(buffer)
		paused, show := errors.Is(err, os.ErrDeadlineExceeded), buffer[:s.charge(n)]
		cut = cut || len(show) < n
		switch {
		case !o.redact:
		case err == nil:
			show = masker.Add(show)
		// The quota may have cut a credential short of what its rule needs.
		case cut || paused && o.typed == nil:
			show = masker.Pause()
		case paused:
			show = masker.Prompt(int(o.typed.Swap(0)))
		default:
			show = masker.End()
		}
		if len(show) > 0 {
			if _, err := o.to.Write(show); err != nil {
				return
			}
		}
		if err != nil && !paused {
			return
		} else if o.redact {
			var deadline time.Time
			if masker.Holds() && !paused {
				deadline = time.Now().Add(outputPause)
			}
			// Pipes and terminals both take deadlines.
			_ = from.SetReadDeadline(deadline)
		}
	}
}
