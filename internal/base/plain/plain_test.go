package plain

import "testing"

func TestEscapesWhatDoesNotPrint(t *testing.T) {
	for text, want := range map[string]string{
		"caf\u00e9 100%": "caf\u00e9 100%",
		"a\nb\x1b[2J":    `a\nb\x1b[2J`,
		"\u202eevil\xff": `\u202eevil\xff`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
	if got, want := Lines("a\n\tb\r"), "a\n\tb\\r"; got != want {
		t.Errorf("Lines = %q, want %q", got, want)
	}
}
