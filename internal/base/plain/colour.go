package plain

import (
	"io"
	"os"

	"golang.org/x/term"
)

// ShowsColour reports whether w is a terminal whose user accepts colour.
func ShowsColour(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
