package main

import (
	"fmt"
	"io"

	"github.com/sbxc/sbxc/internal/plain"
)

func printError(w io.Writer, err error) {
	_, _ = fmt.Fprintln(w, "sbxc:", plain.Lines(err.Error()))
}
