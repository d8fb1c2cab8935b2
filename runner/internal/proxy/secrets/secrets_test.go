package secrets_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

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
