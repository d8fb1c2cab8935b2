package modlock

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestParseAddress(t *testing.T) {
	commit := strings.Repeat("ab", 20)
	for text, want := range map[string]Address{
		"https://example.com/a/b.git//base.sbx?ref=v3":             {Source{"https://example.com/a/b.git", "v3"}, "base.sbx", ""},
		"https://org@example.com:8443/a%20b//x/./y.sbx:web":        {Source{"https://org@example.com:8443/a%20b", "HEAD"}, "x/y.sbx", "web"},
		"ssh://git@example.com:22/b//b.sbx:web?ref=release/1.0":    {Source{"ssh://git@example.com:22/b", "release/1.0"}, "b.sbx", "web"},
		"git@example.com:a/b.git//b.sbx?ref=" + commit:             {Source{"git@example.com:a/b.git", commit}, "b.sbx", ""},
		"example.com:/srv/b//b.sbx?ref=" + strings.ToUpper(commit): {Source{"example.com:/srv/b", commit}, "b.sbx", ""},
		"file:///srv/b//b.sbx?ref=refs/heads/v3":                   {Source{"file:///srv/b", "refs/heads/v3"}, "b.sbx", ""},
		"http://[::1]:80/b//b.sbx":                                 {Source{"http://[::1]:80/b", "HEAD"}, "b.sbx", ""},
	} {
		got, err := ParseAddress(Prefix + text)
		if got != want || err != nil {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
		if name := got.DirectoryName(); !IsDirectoryName(name) {
			t.Errorf("%s has the directory %q", text, name)
		}
	}
}

func TestRefusedAddressesAndTheirFixes(t *testing.T) {
	const good = "https://example.com/r//b.sbx?ref=v1"
	for _, c := range []struct{ text, want, fixed string }{
		{"https://u:hunter2@example.com/r//b.sbx", "password", "https://u@example.com/r//b.sbx"},
		{"https://u%3Ahunter2@example.com/r//b.sbx", "password", good},
		{"u:hunter2@example.com:r//b.sbx", "password", "u@example.com:r//b.sbx"},
		{"https://u:hunter2/x@example.com/r//b.sbx", "write the URL as", good},
		{"http://example.com/r//b.sbx", "use https://", good},
		{"http://localhost.example.com/r//b.sbx", "use https://", good},
		{"file:///my repo//b.sbx", "%20", "file:///my%20repo//b.sbx"},
		{"ext::true//b.sbx", "write the URL as", good},
		{"fd::7//b.sbx", "write the URL as", good},
		{"helper://example.com/r//b.sbx", "write the URL as", good},
		{"git://example.com/r//b.sbx", "write the URL as", good},
		{"--upload-pack=x:y//b.sbx", "write the URL as", good},
		{"ssh://-oProxyCommand=x/r//b.sbx", "write the URL as", good},
		{"ssh://%2doProxyCommand/r//b.sbx", "write the URL as", good},
		{"example.com:-x//b.sbx", "write the URL as", good},
		{"../r//b.sbx", "write the URL as", "file:///r//b.sbx"},
		{"https://example.com/r\n//b.sbx", "write the URL as", good},
		{"", "write the URL as", good},
		{"https://example.com/r/b.sbx", "after two slashes", good},
		{"https://example.com/r?ref=v1//b.sbx", "before the ref", good},
		{"https://example.com/r//../b.sbx", "outside the repository", good},
		{"https://example.com/r//b.sbx?ref=v1&depth=1", "only parameter", good},
		{"https://example.com/r//b.sbx?ref=v1:web", "follows the file", "https://example.com/r//b.sbx:web?ref=v1"},
		{"https://example.com/r//b.sbx?ref=--all", "a tag, a branch", good},
		{"https://example.com/r//b.sbx?ref=v*", "a tag, a branch", good},
		{"https://example.com/r//b.sbx?ref=", "a tag, a branch", good},
		{strings.Repeat("a", 1<<20), "limited", good},
	} {
		if _, err := ParseAddress(Prefix + c.text); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, want %q", c.text, err, c.want)
		}
		if _, err := ParseAddress(Prefix + c.fixed); err != nil {
			t.Errorf("%s: %v", c.fixed, err)
		}
	}
}

func entry(ref string) Entry {
	source := Source{"https://example.com/r.git", ref}
	return Entry{source, strings.Repeat("a", 40), NewSums(nil).Digest(), source.DirectoryName()}
}

func TestLockMeansTheSameHoweverItIsSaved(t *testing.T) {
	want := []Entry{entry("v1"), entry("v2")}
	text := string(Format([]Entry{want[1], want[0]}))
	if text != string(Format(want)) {
		t.Error("the text depends on the order of the entries")
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, variant := range []string{text, "\ufeff" + crlf, utf16, strings.ReplaceAll(text, " ", " \t"), strings.TrimSpace(text), string(Format(want[1:])) + text} {
		if got, err := Parse([]byte(variant)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", variant, got, err)
		}
	}
}

// Stored locks name their copies, and record their digests, by these two functions.
func TestDirectoryNameAndDigestAreStable(t *testing.T) {
	if got := (Source{"https://git.example.com/security/policies.git", "v3"}).DirectoryName(); got != "policies-v3-ded064a60604" {
		t.Error(got)
	}
	if got := NewSums(map[string][]byte{"b.sbx": []byte("b\n"), "a/c.json": nil}).Digest(); got != "sha256:8ef6e5b5a4afd4eef61a1e89642b04d129c995ca8c50169f32355b2887392ad7" {
		t.Error(got)
	}
}

func TestRefusedLocks(t *testing.T) {
	good, other, pinned := string(Format([]Entry{entry("v1")})), entry("v1"), entry(strings.Repeat("b", 40))
	other.Commit = strings.Repeat("c", 40)
	var many []Entry
	for i := range MaxModules + 1 {
		many = append(many, entry(fmt.Sprint("v", i)))
	}
	for text, want := range map[string]string{
		"":                                       "lacks the line",
		"version 2\n":                            "upgrade sbxc",
		good + "<<<<<<< HEAD\n":                  ":5: a merge conflict",
		good + "module x\n":                      ":5: the line is not",
		good + string(Format([]Entry{other})):    ":8: line 4 locks",
		string(Format([]Entry{pinned})):          "another commit",
		strings.Replace(good, "https:", "x:", 1): "the URL or the ref",
		string(Format(many)):                     "limited to 256",
		strings.Repeat("#", 2<<20):               "limited to 1 MiB",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasSuffix(err.Error(), "run sbxc get") {
			t.Errorf("%.100q: got %v, want %q", text, err, want)
		}
	}
}

func TestSumsIgnoreOnlyCRLF(t *testing.T) {
	const utf16 = "\xff\xfe#\x00\n\x00x\x00"
	sums := NewSums(map[string][]byte{"a.sbx": []byte("# a\nb\n"), "wide.sbx": []byte(utf16)})
	for content, want := range map[string]bool{
		"# a\nb\n": true, "# a\r\nb\r\n": true, "# a\rb\n": false, "# a\r\r\nb\n": false, "\ufeff# a\nb\n": false, "# a\nb": false, utf16: false,
	} {
		if sums.Matches("a.sbx", []byte(content)) != want {
			t.Errorf("%q: want %t", content, want)
		}
	}
	if !sums.Matches("wide.sbx", []byte(utf16)) || sums.Matches("wide.sbx", []byte(strings.Replace(utf16, "\n", "\r\n", 1))) {
		t.Error("UTF-16 must match byte for byte")
	}
	for name, want := range map[string]bool{"a.sbx": true, "wide.sbx": true, "ide.sbx": false, "a": false, "": false} {
		if sums.Has(name) != want {
			t.Errorf("Has(%q): want %t", name, want)
		}
	}
}
