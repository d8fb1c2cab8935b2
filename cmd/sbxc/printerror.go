package main

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/apparentlymart/go-textseg/v15/textseg"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
)

func printError(w io.Writer, err error) {
	// Only errors.Join adds no words of its own to the errors that it holds.
	if joined, ok := err.(interface{ Unwrap() []error }); ok && reflect.TypeOf(err) == reflect.TypeOf(errors.Join(err, err)) {
		for _, each := range joined.Unwrap() {
			printError(w, each)
		}
		return
	}
	diagnostics, ok := errors.AsType[lang.Diagnostics](err)
	if !ok {
		fmt.Fprintln(w, "sbxc:", plain.Lines(err.Error())+flagHint(err))
		return
	}
	context, _, _ := strings.Cut(err.Error(), diagnostics.Error())
	for _, d := range diagnostics {
		fmt.Fprintln(w, "sbxc:", plain.Line(context+d.Error()))
		if strings.TrimSpace(d.Source) != "" {
			before, after := snippet(d.Source, d.Column)
			width, _ := textseg.TokenCount([]byte(before), textseg.ScanGraphemeClusters)
			fmt.Fprintf(w, "%5d | %s%s\n      | %s^\n", d.Line, before, after, strings.Repeat(" ", width))
		}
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

// snippet splits a source line at a column, escaped and cut to fit a terminal.
func snippet(line string, column int) (before, after string) {
	const reach = 80
	at := textedit.ColumnOffset([]byte(line), column)
	before, after = line[:at], line[at:]
	if len(before) > reach {
		before = "…" + strings.ToValidUTF8(before[len(before)-reach:], "")
	}
	if len(after) > reach {
		after = strings.ToValidUTF8(after[:reach], "") + "…"
	}
	tabs := strings.NewReplacer("\t", "  ")
	return plain.Line(tabs.Replace(before)), plain.Line(tabs.Replace(after))
}
