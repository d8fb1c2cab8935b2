package cli

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/internal/base/plain"
)

// PrintError prints an error for the user.
func (p Program) PrintError(w io.Writer, err error) {
	// Only errors.Join adds no words of its own to the errors that it holds.
	if joined, ok := err.(interface{ Unwrap() []error }); ok && reflect.TypeOf(err) == reflect.TypeOf(errors.Join(err, err)) {
		for _, each := range joined.Unwrap() {
			p.PrintError(w, each)
		}
		return
	}
	if p.PrintDiagnostics == nil || !p.PrintDiagnostics(w, err) {
		fmt.Fprintln(w, "sbxc:", plain.Lines(err.Error())+flagHint(err))
	}
}

// flagOf names the flag that sets each option which the runner's errors refer to.
var flagOf = map[optionerr.Option]string{
	optionerr.AllowHome: "--allow-home", optionerr.CgroupParent: "--cgroup-parent", optionerr.Runtime: "--runtime",
	optionerr.Strict: "--strict", optionerr.Workspace: "--workspace", optionerr.Accel: "--accel", optionerr.Guest: "--guest",
}

// flagHint names the flags that bear on an error.
func flagHint(err error) string {
	marked, ok := errors.AsType[*optionerr.Error](err)
	if !ok {
		return ""
	}
	var flags []string
	for _, option := range marked.Options {
		flags = append(flags, flagOf[option])
	}
	return " (see " + strings.Join(flags, " and ") + ")"
}
