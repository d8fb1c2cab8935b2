package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apparentlymart/go-textseg/v15/textseg"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
)

func printError(w io.Writer, err error) { program().PrintError(w, err) }

// printDiagnostics prints the errors of a policy, each with its line. It reports whether err holds any.
func printDiagnostics(w io.Writer, err error) bool {
	diagnostics, ok := errors.AsType[lang.Diagnostics](err)
	if !ok {
		return false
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
	return true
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
