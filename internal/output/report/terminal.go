package report

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lint"
)

// Terminal describes how text is displayed. The zero value disables colour and wrapping.
type Terminal struct {
	Colour bool
	// Width is in columns.
	Width int
}

// TerminalOf describes the terminal that w writes to, if it is one.
func TerminalOf(w io.Writer) Terminal {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return Terminal{}
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return Terminal{Colour: plain.ShowsColour(w), Width: width}
}

// style is the parameters of a Select Graphic Rendition sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

var severityStyles = [...]style{lint.None: green, lint.Low: cyan, lint.Medium: yellow, lint.High: "31", lint.Critical: red}

func (t Terminal) paint(s style, text string) string {
	if !t.Colour || s == "" || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// wrap breaks text at spaces, so that each line fits in the terminal after the indent.
func (t Terminal) wrap(text string, indent int) []string {
	width := t.Width - indent
	if width < 24 || len(text) <= width {
		return []string{text}
	}
	var lines []string
	line := ""
	for i, word := range strings.Split(text, " ") {
		switch {
		case i == 0:
			line = word
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			lines, line = append(lines, line), word
		default:
			line += " " + word
		}
	}
	return append(lines, line)
}
