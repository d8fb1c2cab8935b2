package boundary

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
)

func TestReleasedFilterMatchesWhatTheReleaseCompiled(t *testing.T) {
	file, err := lang.Load("testdata/filters.sbx", lang.Options{})
	lab.Check(t, err)
	for _, p := range file.Policies {
		for _, arch := range architectures {
			code, err := os.ReadFile(filepath.Join("testdata", p.Name, arch.FilterFile()))
			lab.Check(t, err)
			s := syscallset.NewSpace()
			compiled, err := s.Allowed(code)
			lab.Check(t, err)
			described := arch.calls(s, newReleasedFilter(s, p).arguments)
			difference := s.If(compiled, s.Not(described), described)
			lab.Check(t, s.Err())
			if difference != syscallset.None {
				t.Errorf("%s on %s: they disagree on %s", p.Name, arch.Arch, arch.describe(s, difference))
			}
		}
	}
}
