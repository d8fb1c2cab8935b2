package inside

import "github.com/sbxc/sbxc/runner/internal/spawn"

// tracer is the state of tracing.
type tracer struct{}

// traceMe adds a script's steps for being traced. They come before the workload is
// confined. It is called on the goroutine that starts the script and later reaps.
func (s *sandbox) traceMe(*spawn.Script) {}
