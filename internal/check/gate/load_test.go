package gate

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lint"
)

func TestLintJudgesAChangedFilterByWhatItAllows(t *testing.T) {
	dir := t.TempDir()
	build := func(name, body string) *bundle.Bundle {
		file := filepath.Join(dir, name)
		lab.Check(t, os.WriteFile(file, []byte("policy \"p\" {\n"+body+"\n}\n"), 0o644))
		source, err := policyref.Load(file, nil)
		lab.Check(t, err)
		b, err := compile.Compile(source.Policy)
		lab.Check(t, err)
		return b
	}
	for filterOf, exceeds := range map[string]bool{`syscalls { deny = ["vmsplice"] }`: false, `capabilities = ["spawn_process"]`: true} {
		b, out := build("boundary.sbx", ""), filepath.Join(t.TempDir(), "bundle")
		b.Seccomp = build("other.sbx", filterOf).Seccomp
		lab.Check(t, b.Write(out))
		set, err := LoadLintSet(io.Discard, []string{out}, nil)
		lab.Check(t, err)
		lab.Check(t, set.CompareWith("", filepath.Join(dir, "boundary.sbx"), nil))
		findings := lint.Check(set.Subjects, lint.Options{})[0].Findings
		if len(set.Subjects[0].Drifted) == 0 || slices.ContainsFunc(findings, func(f lint.Finding) bool { return f.Rule == "boundary-exceeded" }) != exceeds {
			t.Errorf("with the filter of %s: drifted %v, findings %v", filterOf, set.Subjects[0].Drifted, findings)
		}
	}
}
