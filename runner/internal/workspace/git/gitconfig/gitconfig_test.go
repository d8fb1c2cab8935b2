package gitconfig

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func git(t *testing.T, input string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader(input)
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"}
	out, err := cmd.Output()
	if exit, ok := err.(*exec.ExitError); err != nil && (!ok || !exit.Exited()) { //nolint:errorlint // Output does not wrap it
		t.Fatal(err)
	}
	return string(out), err
}

func draw(r *rand.Rand, most int, pieces ...string) (text string) {
	for range r.IntN(most + 1) {
		text += pieces[r.IntN(len(pieces))]
	}
	return text
}

// drawConfig returns a file that is close to a valid one.
func drawConfig(r *rand.Rand) string {
	noise := func() string {
		if r.IntN(12) > 0 {
			return ""
		}
		return draw(r, 2, " ", "\t", "\r", "\n", "\v", "\f", `\`, `"`, "#", ";", "[", "]", ".", "=", "\xef\xbb\xbf", "\xe9", "-", "0", "_")
	}
	text := noise()
	for i := range 1 + r.IntN(4) {
		if i == 0 || r.IntN(3) == 0 {
			text += "[" + noise() + "Core" + draw(r, 1, ".Sub", ` "Sub"`, ` "a\"b\c.d"`, ` ""`) + noise() + "]" + noise() + draw(r, 1, "\n", " ")
		}
		text += noise() + "keY" + noise() + " = " + draw(r, 5, "a", " ", `"q ;# "`, "\\\n", "\\\r\n", `\n`, `\\`, `\"`, "#c", "[x]", "k=v") + noise() + draw(r, 1, "\r") + "\n"
	}
	return text[:len(text)-r.IntN(2)]
}

func TestParseAgreesWithGit(t *testing.T) {
	r, valid := rand.New(rand.NewPCG(1, 2)), 0
	// Versions of git differ on whether these become spaces inside a value.
	blanks := strings.NewReplacer("\t", " ", "\r", " ")
	const files = 1500
	for range files {
		text := drawConfig(r)
		want, gitErr := git(t, text, "config", "--file", "-", "--list", "--null")
		entries, err := Parse([]byte(text))
		got := ""
		for _, e := range entries {
			if got += e.Key; !e.Implicit {
				got += "\n" + e.Value
			}
			got += "\x00"
		}
		if (err == nil) != (gitErr == nil) || blanks.Replace(got) != blanks.Replace(want) {
			t.Fatalf("%q\ngit:   %q, %v\nParse: %q, %v", text, want, gitErr, got, err)
		} else if err == nil {
			valid++
		}
	}
	if valid < files/4 || valid > files*9/10 {
		t.Errorf("%d of %d files were valid", valid, files)
	}
}

func TestParseRefusesANULByte(t *testing.T) {
	if _, err := Parse([]byte("[core \"fsmonitor\x00\"]\nx = y\n")); err == nil {
		t.Error("no error")
	}
}

// With --diag-url, git says where it would connect, and does not.
func TestLocateAgreesWithGit(t *testing.T) {
	r, accepted, repository := rand.New(rand.NewPCG(3, 4)), 0, t.TempDir()
	if _, err := git(t, "", "init", "--bare", repository); err != nil {
		t.Fatal(err)
	}
	for range 1500 {
		part := func() string {
			return draw(r, 3, "a.example.com", "b", "c", "d", "@", ":", "22", "/", "/", "[", "]", "%2f", "%40", "-", "~", "#", "?")
		}
		url := draw(r, 1, "ssh://", "git://", "file://", "file:///", "./") + part() + draw(r, 1, ":", "/") + part()
		at, err := Locate(url)
		if err != nil || url[0] == '-' {
			continue
		}
		out, err := git(t, "", "--git-dir", repository, "fetch-pack", "--diag-url", url)
		if err != nil {
			continue
		}
		found := map[string]string{}
		for line := range strings.Lines(out) {
			key, value, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(line, "Diag: "), "\n"), "=")
			found[key] = value
		}
		host := found["userandhost"] + found["hostandport"]
		host, _, _ = strings.Cut(host[strings.LastIndexByte(host, '@')+1:], ":")
		if accepted++; host != at.Host || (found["protocol"] == "file") != (at.Path != "") || at.Path != "" && found["path"] != at.Path {
			t.Errorf("%q is %+v, but git says:\n%s", url, at, out)
		}
	}
	if accepted < 300 {
		t.Errorf("only %d URLs were compared", accepted)
	}
}

func TestLocateReadsHTTPAsCurlDoes(t *testing.T) {
	for url, host := range map[string]string{
		"https://git.example.com/x.git":                    "git.example.com",
		"https://user:p%40ss@git.example.com:8443/x":       "git.example.com",
		"https://other.example.com#@git.example.com/":      "",
		"https://other.example.com?@git.example.com/":      "",
		`https://other.example.com\@git.example.com/`:      "",
		"https://a@other.example.com@git.example.com/":     "",
		"https://git.example.com%2eother.example.com/":     "",
		"https://git.example.com:1@other.example.com/x":    "other.example.com",
		"https::https://git.example.com/":                  "",
		"custom://git.example.com/":                        "",
		"https://git.example.com/\nhost=other.example.com": "",
	} {
		if at, err := Locate(url); at.Host != host || (err == nil) != (host != "") {
			t.Errorf("%q is %+v, %v", url, at, err)
		}
	}
}
