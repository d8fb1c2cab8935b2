//go:build linux

// Package exports tests each export with the real tool that consumes it.
package exports

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/targets/export"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	spawning        = `capabilities = ["spawn_process"]` + "\n"
	allCapabilities = `capabilities = ["full_file", "full_network", "spawn_process", "environment_access"]` + "\n"

	// oddName is a file name, and oddValue a variable's value, with characters that are
	// special in most formats.
	oddName  = `a b"c'd$HOME%h#f;@é`
	oddValue = "one\n[Service]\nkey: \"$(two)\" ${three} $$ %h `four` 'five' \\ \t é\u2028 #"
)

// hcl quotes text as a string of the policy language.
func hcl(text string) string {
	quoted, _ := json.Marshal(text)
	return string(escapeTemplates(quoted))
}

func escapeTemplates(text []byte) (out []byte) {
	for i, c := range text {
		if out = append(out, c); (c == '$' || c == '%') && i+1 < len(text) && text[i+1] == '{' {
			out = append(out, c)
		}
	}
	return out
}

// exported is a directory that sbxc compile has written.
type exported struct {
	t      testing.TB
	dir    string
	record export.Record
}

// exportOf exports a policy for the box's own workspace, home and user.
func exportOf(b *lab.Box, target, body string, more ...string) exported {
	b.T.Helper()
	return exportFile(b, target, b.Policy(body), more...)
}

func exportFile(b *lab.Box, target, file string, more ...string) exported {
	b.T.Helper()
	e := exported{t: b.T, dir: filepath.Join(b.Dir(b.Base), "export")}
	args := []string{"compile", file, "-o", e.dir, "--target", target, "--accept-gaps", "--workspace", b.Workspace, "--home", b.Home}
	if target == "oci" || target == "docker" {
		args = append(args, "--user", fmt.Sprintf("%d:%d", b.UID, b.GID))
	}
	b.Sbxc(append(args, more...)...).Exits(0)
	lab.Check(b.T, json.Unmarshal(e.read(export.RecordFile), &e.record))
	return e
}

func (e exported) path(name string) string { return filepath.Join(e.dir, name) }

func (e exported) read(name string) []byte {
	e.t.Helper()
	content, err := os.ReadFile(e.path(name))
	lab.Check(e.t, err)
	return content
}

// listsGap checks that the export lists a gap with this witness.
func (e exported) listsGap(witness string) {
	e.t.Helper()
	if !slices.ContainsFunc(e.record.Gaps, func(d export.Difference) bool { return d.Witness == witness }) {
		e.t.Errorf("no gap has the witness %q:\n%s", witness, e.read(export.RecordFile))
	}
}

// examples copies the example policies to a directory that the box's user can read.
func examples(b *lab.Box) (files []string) {
	b.T.Helper()
	for _, name := range []string{"coding-agent", "data-analysis", "mcp-file-server", "package-install", "untrusted-snippet"} {
		matches, err := filepath.Glob("../../examples/" + name + ".*")
		lab.Check(b.T, err)
		for _, match := range matches {
			content, err := os.ReadFile(match)
			lab.Check(b.T, err)
			b.Write(filepath.Join(b.Base, "examples", filepath.Base(match)), string(content))
		}
		file := filepath.Join(b.Base, "examples", name+".sbx")
		loaded, err := lang.Load(file, lang.Options{})
		lab.Check(b.T, err)
		for _, p := range loaded.Policies {
			files = append(files, file+":"+p.Name)
		}
	}
	return files
}

// ownBox returns a box for the user who runs the tests.
func ownBox(t *testing.T) *lab.Box {
	t.Parallel()
	return lab.NewBox(t, os.Geteuid() == 0)
}
