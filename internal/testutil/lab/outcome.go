package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Outcome is the result of a command. Its checks can be chained, and stop the test when they fail.
type Outcome struct {
	t    testing.TB
	args []string

	Exit           int
	Stdout, Stderr string
}

func (o Outcome) check(ok bool, format string, args ...any) Outcome {
	o.t.Helper()
	if !ok {
		o.t.Fatalf("want %s\ncommand: %q\nstatus: %d\nstdout: %s\nstderr: %s", fmt.Sprintf(format, args...), o.args, o.Exit, o.Stdout, o.Stderr)
	}
	return o
}

// Exits checks the exit status.
func (o Outcome) Exits(status int) Outcome {
	o.t.Helper()
	return o.check(o.Exit == status, "status %d", status)
}

// Fails checks that the command ran and failed, and that sbxc did not refuse or kill it.
func (o Outcome) Fails() Outcome {
	o.t.Helper()
	return o.check(o.Exit > 0 && o.Exit != 124 && o.Exit != 125 && o.Exit != 137, "a failure of the command itself")
}

// Prints checks for success, and the whole of standard output.
func (o Outcome) Prints(stdout string) Outcome {
	o.t.Helper()
	return o.Exits(0).check(o.Stdout == stdout, "stdout %q", stdout)
}

// Shows checks that standard output contains a text.
func (o Outcome) Shows(text string) Outcome {
	o.t.Helper()
	return o.check(strings.Contains(o.Stdout, text), "%q in stdout", text)
}

// Says checks that standard error contains a text.
func (o Outcome) Says(text string) Outcome {
	o.t.Helper()
	return o.check(strings.Contains(o.Stderr, text), "%q in stderr", text)
}

// Hides checks that neither stream contains a text.
func (o Outcome) Hides(text string) Outcome {
	o.t.Helper()
	return o.check(!strings.Contains(o.Stdout+o.Stderr, text), "no %q in the output", text)
}

// Quiet checks that standard error is empty.
func (o Outcome) Quiet() Outcome {
	o.t.Helper()
	return o.check(o.Stderr == "", "nothing on stderr")
}

// Await polls until a condition is true. The timeout only keeps a test from hanging.
func Await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
