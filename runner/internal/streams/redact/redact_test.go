package redact

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
)

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// The credentials are generated, so that the source contains nothing for a scanner to find.
func randomString(r *rand.Rand, alphabet string, size int) string {
	out := make([]byte, size)
	for i := range out {
		out[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(out)
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func privateKey(r *rand.Rand) string {
	der, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte(randomString(r, alphanumeric, ed25519.SeedSize))))
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: slices.Repeat(der, 4)[:150]}))
}

// cases pairs a text with its redacted form.
func cases() [][2]string {
	r := seeded()
	token, key := "ghp_"+randomString(r, alphanumeric, 36), privateKey(r)
	password := randomString(r, alphanumeric, 30)
	same := func(text string) [2]string { return [2]string{text, text} }
	return [][2]string{
		{"a " + token + " b\n", "a [REDACTED] b\n"},
		{token, Mask},
		{token + " " + token + "\r\n", Mask + " " + Mask + "\r\n"},
		{"id=AKIA" + randomString(r, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16) + ".", "id=[REDACTED]."},
		{`{"password": "` + password + `"}`, `{"password": "[REDACTED]"}`},
		{"client_secret:\n  " + password + "\n", "client_secret:\n  [REDACTED]\n"},
		{"\x1b[1m\"token\"\x1b[0m: \x1b[32m\"" + password + "\"\x1b[0m", "\x1b[1m\"token\"\x1b[0m: \x1b[32m\"[REDACTED]\"\x1b[0m"},
		{"\x1b[31m" + token[:4] + "\x1b[m" + token[4:] + "\n", "\x1b[31m[REDACTED]\n"},
		{token + " # gitleaks:allow\n", Mask + " # gitleaks:allow\n"},
		{"before\n" + key + "after\n", "before\n[REDACTED]\nafter\n"},
		{strings.ReplaceAll(key, "\n", "\r\n"), "[REDACTED]\r\n"},
		{fmt.Sprintf("{%q}", key), `{"[REDACTED]\n"}`},
		{key[:28+2*65], "[REDACTED]\n"},
		same("grep: " + key[:28] + strings.Repeat("another line\n", 9)),
		same("commit " + randomString(r, "0123456789abcdef", 40) + "\napi_key = ${API_KEY}\nsecret = example_value_here\n"),
		same("\xff\x00\x1b\x1b[\x1b]0;title\a é \x1b["),
	}
}

func TestText(t *testing.T) {
	for _, c := range cases() {
		if got := Text(c[0]); got != c[1] {
			t.Errorf("%q: got %q, want %q", c[0], got, c[1])
		}
	}
}

func stream(pause bool, pieces ...string) string {
	var s Stream
	var out []byte
	for _, piece := range pieces {
		if out = append(out, s.Add([]byte(piece))...); pause {
			out = append(out, s.Pause()...)
		}
	}
	return string(append(out, s.End()...))
}

func TestTheResultDoesNotDependOnHowInputIsSplit(t *testing.T) {
	for _, c := range cases() {
		for _, pause := range []bool{false, true} {
			for at := range len(c[0]) {
				if got := stream(pause, c[0][:at], c[0][at:]); got != c[1] {
					t.Fatalf("%q then %q, pause %v: got %q", c[0][:at], c[0][at:], pause, got)
				}
			}
			if got := stream(pause, strings.Split(c[0], "")...); got != c[1] {
				t.Errorf("%q a character at a time, pause %v: got %q", c[0], pause, got)
			}
		}
	}
}

// sampleMatch generates a text that an expression is likely to match.
func sampleMatch(r *rand.Rand, re *syntax.Regexp) (out string) {
	least, most := 1, 1
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "."
	case syntax.OpCharClass:
		var ascii []byte
		for i := 0; i < len(re.Rune); i += 2 {
			for c := max(re.Rune[i], ' '); c <= min(re.Rune[i+1], '~'); c++ {
				ascii = append(ascii, byte(c))
			}
		}
		return randomString(r, string(ascii)+"\n"[:max(1-len(ascii), 0)], 1)
	case syntax.OpAlternate:
		return sampleMatch(r, re.Sub[r.IntN(len(re.Sub))])
	case syntax.OpStar, syntax.OpPlus:
		most = 12
	case syntax.OpRepeat:
		least, most = re.Min, max(re.Max, re.Min)
	}
	for range least + r.IntN(most-least+1) {
		for _, sub := range re.Sub {
			out += sampleMatch(r, sub)
		}
	}
	return out
}

func TestEveryRuleMasksAcrossWrites(t *testing.T) {
	r, e := seeded(), load()
	for _, rule := range e.rules {
		re, reference := parse(rule.pattern.text), regexp.MustCompile(rule.pattern.text)
		found := 0
		for try := 0; try < 200 && found < 3; try++ {
			text := []byte(rule.keywords[0] + " " + sampleMatch(r, re) + "\n")
			match := reference.FindSubmatchIndex(text)
			if match == nil {
				continue
			}
			secret, ok := e.secretIn(rule, text, match)
			if !ok {
				continue
			}
			found++
			whole, at := Text(string(text)), secret.start+r.IntN(secret.end-secret.start)
			if len(whole) > len(text)-(secret.end-secret.start)+2*len(Mask) || strings.Contains(whole, string(text[secret.start:secret.end])) {
				t.Errorf("%s: %q became %q", rule.id, text, whole)
			}
			// A password in curl's quotes may contain spaces, and a pause emits the text before a space.
			if got := stream(rule.id != "curl-auth-user", string(text[:at]), string(text[at:])); got != whole {
				t.Errorf("%s: %q then %q became %q, and whole %q", rule.id, text[:at], text[at:], got, whole)
			}
		}
		if found == 0 {
			t.Errorf("%s never matched", rule.id)
		}
	}
	if len(e.rules) < 200 {
		t.Errorf("there are only %d rules", len(e.rules))
	}
}

func TestALargeTextIsMaskedLikeItsParts(t *testing.T) {
	r := seeded()
	// No window reaches across this.
	gap := strings.Repeat("\n", 2*windowAfter)
	var text, want strings.Builder
	for range 3 {
		for _, rule := range load().rules {
			part := rule.keywords[0] + " " + sampleMatch(r, parse(rule.pattern.text)) + gap
			text.WriteString(part)
			want.WriteString(Text(part))
		}
	}
	if masks := strings.Count(want.String(), Mask); masks < 400 {
		t.Fatalf("the parts have only %d masks", masks)
	}
	if got := Text(text.String()); got != want.String() {
		t.Errorf("the whole has %d masks, and its parts have %d", strings.Count(got, Mask), strings.Count(want.String(), Mask))
	}
}

// These are the properties of gitleaks' rules that the engine depends on. A new version of the
// module could change them.
func TestTheImportedRulesFitTheEngine(t *testing.T) {
	set, err := gitleaksRules()
	if err != nil {
		t.Fatal(err)
	}
	const header = "-----BEGIN PRIVATE KEY-----"
	if regexp.MustCompile(set.keyHeader.text).FindString(header+"\n") != header {
		t.Errorf("%q does not match exactly the header of a key", set.keyHeader.text)
	}
	for _, r := range set.rules {
		if len(r.keywords) == 0 || slices.ContainsFunc(r.keywords, func(keyword string) bool { return len(keyword) < 2 }) {
			t.Errorf("%s has the keywords %q; the index needs at least one, of two bytes or more", r.id, r.keywords)
		}
	}
}

func TestTheBufferIsBounded(t *testing.T) {
	r := seeded()
	token := "ghp_" + randomString(r, alphanumeric, 36)
	for name, filler := range map[string]string{"lines": "0 1 2\n", "one line": "0 1 2 ", "one word": "012345"} {
		var in, want strings.Builder
		for in.Len() < 4*maxBuffered {
			gap := strings.Repeat(filler, 1+r.IntN(2000))
			in.WriteString(gap + token)
			want.WriteString(gap + Mask)
		}
		var s Stream
		var out []byte
		for piece := range slices.Chunk([]byte(in.String()), 30011) {
			if out = append(out, s.Add(piece)...); len(s.buffer) > maxBuffered+2*historySize {
				t.Fatalf("%s: %d bytes are kept", name, len(s.buffer))
			}
		}
		if string(append(out, s.End()...)) != want.String() {
			t.Errorf("%s: the output differs", name)
		}
	}
}

func TestPrompt(t *testing.T) {
	for _, c := range []struct {
		before, text string
		typed        int
		want         string
	}{
		{"", "$ ec", 0, "$ ec"},
		{"", "Password:", 0, "Password:"},
		{"", "got ghp_abc", 0, "got "},
		{"", "token = abc", 0, "token = "},
		{"$ git log --author ", "m", 1, "m"},
		{"$ git log --author ", "more", 1, ""},
	} {
		var s Stream
		s.Add([]byte(c.before))
		s.Pause()
		s.Add([]byte(c.text))
		if got := string(s.Prompt(c.typed)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range cases() {
		f.Add(c[0], uint(7))
	}
	f.Fuzz(func(t *testing.T, text string, at uint) {
		at %= uint(len(text)) + 1
		if got := stream(true, text[:at], text[at:]); got != text && !strings.Contains(got, Mask) {
			t.Errorf("%q became %q", text, got)
		}
	})
}
