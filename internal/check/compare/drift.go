package compare

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
)

// WarnOfDrift returns the artifacts of a bundle that differ from what its policy compiles to, or
// that this build cannot check. If there are any, it prints a warning.
func WarnOfDrift(w io.Writer, dir string, b *bundle.Bundle) (artifacts []string) {
	warn := func(format string, args ...any) {
		fmt.Fprintln(w, "sbxc: warning:", plain.Line(dir+": "+fmt.Sprintf(format, args...)))
	}
	drift, err := compile.FindDrift(b)
	if err != nil {
		warn("its artifacts cannot be checked against its policy: %v", err)
		return []string{"artifacts"}
	}
	if len(drift.Changed) > 0 {
		warn("its policy no longer compiles to its %s, and a run applies the files; compile the policy again", strings.Join(drift.Changed, ", "))
	}
	if len(drift.Unchecked) > 0 {
		warn("this build lacks libseccomp, so it cannot check %s against the policy", strings.Join(drift.Unchecked, ", "))
	}
	return slices.Concat(drift.Changed, drift.Unchecked)
}
