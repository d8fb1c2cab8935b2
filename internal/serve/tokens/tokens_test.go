package tokens

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func line(tenant, token string) string {
	return fmt.Sprintf("%s sha256:%x\n", tenant, sha256.Sum256([]byte(token)))
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := "# tenants\n\n" + line("acme", "old") + line("acme", "new") + line("globex", "other")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
		table, err := parse(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for token, want := range map[string]string{"old": "acme", "new": "acme", "other": "globex", "": "", "acme": ""} {
			if got, known := table.Tenant(token); got != want || known != (want != "") {
				t.Errorf("%q: the token %q belongs to %q", text, token, got)
			}
		}
	}
}

func TestMistakesAreExplainedWithoutTheToken(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "no token",
		"\nacme s3cret":                 "line 2: write TENANT sha256:HEX",
		"s3cret":                        "line 1: write TENANT",
		"acme sha256:abcd":              "sha256sum",
		line("acme", ""):                "empty token",
		line("a/b", "x"):                "a tenant's name",
		line("a", "x") + line("b", "x"): "line 2: the tenant a has this token",
	} {
		if _, err := parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: the error is %v, want %q", text, err, want)
		}
	}
}

// A table that is written out again reads the same, and never admits the empty token.
func FuzzParse(f *testing.F) {
	f.Add(line("acme", "x") + "# note\r\n" + line("b", "y"))
	f.Add("\xff\xfea\x00")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := parse(strings.NewReader(text))
		if err != nil {
			return
		}
		var written strings.Builder
		for digest, tenant := range table {
			fmt.Fprintf(&written, "%s sha256:%x\n", tenant, digest)
		}
		again, err := parse(strings.NewReader(written.String()))
		if _, known := table.Tenant(""); known || err != nil || !maps.Equal(table, again) {
			t.Fatalf("%q: %v, and then %v (%v)", text, table, again, err)
		}
	})
}
