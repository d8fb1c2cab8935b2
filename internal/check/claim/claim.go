// Package claim runs the test blocks of policies.
package claim

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Result is the outcome of one test block.
type Result struct {
	File     *lang.File
	Policy   *policy.Policy
	Test     policy.Test
	Failures []Failure
}

// Failure is a claim whose access has a different effect than it states.
type Failure struct {
	Claim policy.Claim
	Got   policy.Decision
}

// Check decides every claim of the files on the assumed layout.
func Check(files []*lang.File) []Result {
	var results []Result
	for _, file := range files {
		for _, p := range file.Policies {
			decider := p.Decider(policy.AssumedLayout())
			for _, test := range p.Tests {
				result := Result{File: file, Policy: p, Test: test}
				for _, c := range test.Claims {
					if got := decider.Decide(c.Access); got.Effect != c.Want {
						result.Failures = append(result.Failures, Failure{c, got})
					}
				}
				results = append(results, result)
			}
		}
	}
	return results
}

// Report writes a line for each test and each failure, and then the totals. It returns
// true if every claim passed.
func Report(w io.Writer, results []Result) bool {
	line := func(format string, args ...any) { fmt.Fprintln(w, plain.Line(fmt.Sprintf(format, args...))) }
	claims, failures := 0, 0
	for _, r := range results {
		claims, failures = claims+len(r.Test.Claims), failures+len(r.Failures)
		verdict := "ok  "
		if len(r.Failures) > 0 {
			verdict = "FAIL"
		}
		detail := count(len(r.Test.Claims), "claim")
		if r.Test.From != "" {
			detail += ", inherited from " + r.Test.From
		}
		line("%s  %s:%s  %s (%s)", verdict, r.File.Path, r.Policy.Name, r.Test.Name, detail)
		for _, f := range r.Failures {
			because := f.Got.Reason
			if f.Got.Origin.File != "" {
				because += " (" + r.locate(f.Got.Origin) + ")"
			}
			line("      %s: %s: want %s, got %s: %s", r.locate(f.Claim.Origin), f.Claim.Access, f.Claim.Want, f.Got.Effect, because)
		}
	}
	if len(results) == 0 {
		line("no policy has a test block")
	} else {
		line("%s, %s, %d failed", count(len(results), "test"), count(claims, "claim"), failures)
	}
	return failures == 0
}

// locate formats a position with a path from the caller's working directory.
func (r Result) locate(at policy.Origin) string {
	if !at.FromPreset() {
		at.File = filepath.Join(filepath.Dir(r.File.Path), at.File)
	}
	return at.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
