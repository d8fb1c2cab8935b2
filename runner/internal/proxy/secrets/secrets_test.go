package secrets_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

func source(dir string, secret policy.Secret) secrets.Source {
	secret.Name = "KEY"
	layout := policy.Layout{Home: dir, Workspace: filepath.Join(dir, "work")}
	p := &policy.Policy{Secrets: []policy.Secret{secret}, Paths: []policy.PathRule{{Kind: policy.PathWrite, Path: "./"}}}
	return secrets.Source{Decider: p.Decider(layout), Layout: layout, Getenv: func(string) string { return "" }}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestTTLReadsAgainAndKeepsMasking(t *testing.T) {
	for _, c := range []struct {
		secret policy.Secret
		want   string
	}{
		{policy.Secret{File: "~/key"}, "first-value"},
		{policy.Secret{File: "~/key", TTL: time.Hour}, "first-value"},
		{policy.Secret{File: "~/key", TTL: time.Nanosecond}, "second-value"},
		{policy.Secret{Command: []string{"cat", "~/key"}, TTL: time.Nanosecond}, "second-value"},
	} {
		home := t.TempDir()
		write(t, home+"/key", "first-value\n")
		from := source(home, c.secret)
		broker, err := secrets.NewBroker(context.Background(), from)
		if err != nil {
			t.Fatal(err)
		}
		write(t, home+"/key", "second-value\r\n")
		if got, err := broker.Value(context.Background(), &from.Decider.Policy().Secrets[0]); got != c.want {
			t.Errorf("%+v returns %q, %v", c.secret, got, err)
		}
		text := []byte("first-value " + c.want)
		if broker.Mask(func(*policy.Secret) bool { return true }).Apply(text); bytes.Contains(text, []byte("value")) {
			t.Errorf("masked to %q", text)
		}
	}
}

func TestBadSourcesRefuseTheRun(t *testing.T) {
	home := t.TempDir()
	write(t, home+"/lines", "hidden\nhidden")
	write(t, home+"/work/token.sh", "#!/bin/sh\necho hidden")
	for want, secret := range map[string]policy.Secret{
		"the variable UNSET is not set": {Env: "UNSET"},
		"no such file":                  {File: "~/missing"},
		"several lines":                 {File: "~/lines"},
		"exit status 3":                 {Command: []string{"sh", "-c", "echo hidden; echo hidden >&2; exit 3"}},
		"longer than 64 KiB":            {Command: []string{"yes", "hidden"}},
		"the output of true is empty":   {Command: []string{"true"}},
		"./token.sh, which the sandbox": {Command: []string{"./token.sh"}},
		"add it to paths.protect":       {Command: []string{"sh", home + "/work/token.sh"}},
	} {
		_, err := secrets.NewBroker(context.Background(), source(home, secret))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestBase64IsMaskedAtEveryOffset(t *testing.T) {
	const value = "a-secret-of-some-length?"
	for _, user := range []string{"", "a", "ab", "abc"} {
		text := []byte(base64.StdEncoding.EncodeToString([]byte(user + value + "!")))
		if secrets.NewMask(value).Apply(text); bytes.Count(text, []byte("*")) < len(value)*4/3-1 {
			t.Errorf("after %q: %s", user, text)
		}
	}
}

func TestHeldBytesRevealNothingAboutASecret(t *testing.T) {
	mask := secrets.NewMask("tok-12345678")
	passed := func(text string) int { return len((&secrets.Stream{Mask: mask}).Next([]byte(text), false)) }
	for _, before := range []string{"", "a line\n", strings.Repeat(" ", 500)} {
		if right, wrong := passed(before+"tok-12"), passed(before+"tok-19"); right != wrong || right > len(before) {
			t.Errorf("after %d bytes, %d pass with a right guess and %d with a wrong one", len(before), right, wrong)
		}
	}
	if n := passed("data: tok-12\n"); n != 13 {
		t.Errorf("only %d bytes of a whole line pass", n)
	}
	stream := secrets.Stream{Mask: mask}
	if got := string(stream.Next([]byte("tok-"), true)) + string(stream.Next([]byte("12345678!\n"), false)); got != "tok-********!\n" {
		t.Errorf("after a flush: %q", got)
	}
}

func TestCommonEncodingsAreMasked(t *testing.T) {
	mask := secrets.NewMask("Ab/cd+ef&gh")
	for _, echo := range []string{"Ab/cd&#43;ef&amp;gh", "Ab/cd+ef&amp;gh", "Ab/cd%2Bef%26gh", "Ab%2Fcd%2Bef%26gh", "AB/CD+EF&GH", "ab/cd+ef&gh"} {
		text := []byte(echo)
		if mask.Apply(text); bytes.Count(text, []byte("*")) != len(text) {
			t.Errorf("%s is masked to %s", echo, text)
		}
	}
}

// However a stream is split, the secret is masked and nothing else changes.
func FuzzStream(f *testing.F) {
	f.Add("abab", []byte("xababab abab ab"), uint8(2))
	f.Add("tok/en", []byte(`tok\/en tok%2Fen tok/e`), uint8(0))
	f.Fuzz(func(t *testing.T, value string, text []byte, size uint8) {
		if value == "" || strings.Contains(value, "*") || strings.ContainsFunc(value, unicode.IsControl) {
			return
		}
		stream := secrets.Stream{Mask: secrets.NewMask(value)}
		var out []byte
		for piece := range slices.Chunk(text, int(size)+1) {
			out = append(out, stream.Next(piece, false)...)
		}
		out = append(out, stream.Next(nil, true)...)
		if len(out) != len(text) || bytes.Contains(out, []byte(value)) {
			t.Fatalf("%q", out)
		}
		for i := range out {
			if out[i] != text[i] && out[i] != '*' {
				t.Fatalf("byte %d changed in %q", i, out)
			}
		}
	})
}

// escapers write one character in each of the ways that a URL, JSON or HTML may.
var escapers = [][]func(rune) string{
	{
		func(r rune) string { return url.QueryEscape(string(r)) },
		func(r rune) string { return strings.ReplaceAll(fmt.Sprintf(" % x", string(r)), " ", "%") },
	},
	{
		func(r rune) string { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `/`, `\/`).Replace(string(r)) },
		func(r rune) string {
			return strings.NewReplacer("[", `\u`, " ", `\u`, "]", "").Replace(fmt.Sprintf("%04X", utf16.AppendRune(nil, r)))
		},
	},
	{
		func(r rune) string {
			return strings.NewReplacer("/", "&sol;", "=", "&equals;").Replace(html.EscapeString(string(r)))
		},
		func(r rune) string { return fmt.Sprintf("&#%d;", r) },
		func(r rune) string { return fmt.Sprintf("&#x%X;", r) },
	},
}

// streamed masks text in pieces of one size.
func streamed(mask secrets.Mask, text string, size int) string {
	stream := secrets.Stream{Mask: mask}
	var out []byte
	for piece := range slices.Chunk([]byte(text), size) {
		out = append(out, stream.Next(piece, false)...)
	}
	return string(append(out, stream.Next(nil, true)...))
}

func TestAnyMixOfEscapesIsMasked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.SampledFrom([]string{"tok-aB3+xY9/kLm0p==", `k"ey\n&lt;%41'é🔑<z`, strings.Repeat("lo/ng+", 20)}).Draw(t, "value")
		text := value
		for layer, ways := range rapid.SliceOfN(rapid.SampledFrom(escapers), 0, 3).Draw(t, "layers") {
			var next strings.Builder
			seed := rapid.Uint64().Draw(t, "seed")
			for _, r := range text {
				// An encoder writes a character the same way each time, and leaves the letters
				// and digits of other escapes alone.
				random := rand.New(rand.NewPCG(seed, uint64(r)))
				if (unicode.IsLetter(r) || unicode.IsDigit(r)) && (layer > 0 || random.IntN(4) > 0) {
					next.WriteRune(r)
				} else {
					next.WriteString(ways[random.IntN(len(ways))](r))
				}
			}
			text = next.String()
		}
		before, size := strings.Repeat("a%20b ", 100), rapid.IntRange(3, 700).Draw(t, "size")
		if got := streamed(secrets.NewMask(value), before+text+" end", size); got != before+strings.Repeat("*", len(text))+" end" {
			t.Fatalf("%s is masked to %s", text, got[len(before):])
		}
	})
}

func TestWrappedBase64IsMasked(t *testing.T) {
	value := strings.Repeat("a-secret?>", 12)
	for _, lineBreak := range []string{"\n", "\r\n", "\n    ", "\r\n\t", `\n`, `\r\n`, "%0A", "&#10;", "\r\n ", " ", "%0A++", "%0D%0A%20"} {
		for offset := range 57 {
			encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", offset) + value + "!!!"))
			text := string(bytes.Join(slices.Collect(slices.Chunk([]byte(encoded), 76)), []byte(lineBreak)))
			for _, size := range []int{7, 76 + len(lineBreak), len(text)} {
				got := streamed(secrets.NewMask(value), text, size)
				if strings.Count(got, "*") < len(value)*4/3-1 || strings.Count(got, "\n") != strings.Count(text, "\n") {
					t.Fatalf("in pieces of %d: %q", size, got)
				}
			}
		}
	}
}

func TestEventsAndJSONLinesAreNotHeld(t *testing.T) {
	for _, text := range []string{"data: QUJDREVGR0hJSktMTU5PUFFSU1RVVldY\n\n", `{"id":"QUJDREVGR0hJSktMTU5PUFFSU1RVVldY"}` + "\n", "step 2 is done\r\n"} {
		if got := (&secrets.Stream{Mask: secrets.NewMask("tok-12345678")}).Next([]byte(text), false); string(got) != text {
			t.Errorf("of %q only %q passes", text, got)
		}
	}
}

func BenchmarkStream(b *testing.B) {
	binary := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary)
	for name, piece := range map[string][]byte{
		"binary": binary,
		"JSON":   bytes.Repeat([]byte(`{"type":"delta","text":"He said \"yes\", and\nleft the room quietly."}`+"\n"), 450),
	} {
		b.Run(name, func(b *testing.B) {
			stream := secrets.Stream{Mask: secrets.NewMask("tok-9f8e7d6c5b4a/39281706+f5e4")}
			b.SetBytes(int64(len(piece)))
			for b.Loop() {
				stream.Next(piece, false)
			}
		})
	}
}

func TestValueThatTheServerReadsAsLatin1IsMasked(t *testing.T) {
	mask := secrets.NewMask("Grüße-Zq7")
	for _, echo := range []string{
		`Gr\u00c3\u00bc\u00c3\u009fe-Zq7`, "Gr%C3%83%C2%BC%C3%83%C2%9Fe-Zq7", "Gr&#195;&#188;&#195;&#159;e-Zq7",
		`GrÃ¼Ã\x9fe-Zq7`, "GrÃ¼ÃŸe-Zq7", `Gr\u00fc\u00dfe-Zq7`, base64.StdEncoding.EncodeToString([]byte("GrÃ¼Ã\u009fe-Zq7")),
	} {
		if got := streamed(mask, echo, 5); strings.Count(got, "*") < len(echo)-2 {
			t.Errorf("%s is masked to %s", echo, got)
		}
	}
}

func TestBackslashesAreMaskedInJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{`\`, `\\`, `\n`, `\u0041`, `"`, "/", "%41", "%5C", "&lt;", "é", "x"}), 0, 6).Draw(t, "parts")
		value := "Zq7-kLm0p" + strings.Join(parts, "") + `Wv8\`
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(rapid.Bool().Draw(t, "html"))
		if err := encoder.Encode([]string{value}); err != nil {
			t.Fatal(err)
		}
		got := streamed(secrets.NewMask(value), text.String(), rapid.IntRange(1, 80).Draw(t, "size"))
		if strings.Trim(got, "[]\"*\\\n") != "" {
			t.Fatalf("%s is masked to %s", text.String(), got)
		}
	})
}
