package yamldoc

import (
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

// Unquoted, each of these is another type or is syntax, in YAML 1.1 or 1.2.
func TestAmbiguousTextIsQuoted(t *testing.T) {
	for _, text := range []string{
		"", "no", "on", "y", "N", "true", "null", "~", "1e3", "0777", "0o7", "0x1f", "1_000", "1:30", ".inf", "2001-12-14", "=", "<<",
		"a: b", "a #b", "*x", "&x", "!x", "- x", "[x]", "{x}", "|", "%x", " x ", `"`, `\`, "a\nb", "\n\ta\n", "a\n---\nb",
	} {
		got, err := Encode("# header\n", map[string]Text{"key": Text(text)})
		if want := "# header\nkey: " + strconv.Quote(text) + "\n"; err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAnyTextDecodesToItself(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune(" \t\r\n\u0085\u00a0\u2028\u2029\ufeff\"\\a:#-"))))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(texts.Draw(t, "text"), rapid.IntRange(1, 40).Draw(t, "times"))
		file, err := Encode("", map[Text][]Text{"123": {Text(text)}})
		if err != nil {
			t.Fatal(err)
		}
		var got map[any][]any
		if err := yaml.Unmarshal(file, &got); err != nil || len(got["123"]) != 1 || got["123"][0] != text {
			t.Fatalf("%q decodes to %q, %v", file, got, err)
		}
	})
}

func TestInvalidUTF8IsAnError(t *testing.T) {
	if file, err := Encode("", Text("\xff")); err == nil || !strings.Contains(err.Error(), "invalid UTF-8") {
		t.Errorf("got %q, %v", file, err)
	}
}
