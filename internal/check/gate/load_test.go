package gate

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/source/policyref"
	"github.com/sbxc/sbxc/internal/testutil/lab"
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
		var warnings strings.Builder
		outcome, err := Run(Request{Paths: []string{out}, Boundary: filepath.Join(dir, "boundary.sbx"), Warnings: &warnings})
		lab.Check(t, err)
		findings := outcome.Results[0].Findings
		if warnings.Len() == 0 || slices.ContainsFunc(findings, func(f Finding) bool { return f.Rule == "boundary-exceeded" }) != exceeds {
			t.Errorf("with the filter of %s: warnings %q, findings %v", filterOf, &warnings, findings)
		}
	}
}
