package live

import (
	"slices"
	"testing"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
)

const guardsPolicy = `capabilities = ["full_file"]
paths {
  write   = ["./"]
  blank   = ["**/.env"]
  except  = ["**/node_modules"]
  approve = ["./migrations"]
  git     = ["./"]
}`

// Each claim agrees, and disagrees once its kind of entry is taken out of the bundle.
func TestEachKindOfGuardIsReplayed(t *testing.T) {
	t.Parallel()
	for kind, claims := range map[policy.PathKind][]string{
		policy.PathBlank:   {"read ./.env", "read ./sub/.env/", "write ./.env"},
		policy.PathExcept:  {"read ./node_modules/a/.env", "write ./node_modules/a/.env"},
		policy.PathApprove: {"write ./migrations", "write ./migrations/a", "delete ./migrations/a"},
		policy.PathGit:     {"write ./.git/config", "write ./sub/.git/config", "write ./sub/.git/commondir", "write ./sub/.git/hooks/a", "delete ./.git/config"},
	} {
		trial := Trial{Policy: netlab.Policy(t, guardsPolicy), Layout: policy.AssumedLayout()}
		for _, claim := range claims {
			access, err := policy.ParseAccess(claim)
			lab.Check(t, err)
			trial.Accesses = append(trial.Accesses, access)
		}
		for _, want := range []Verdict{Agreed, Disagreed} {
			outcomes, err := Replay(t.Context(), trial)
			lab.Check(t, err)
			for _, o := range outcomes {
				if o.Verdict != want {
					t.Errorf("%s: want the verdict %q", o, want)
				}
			}
			trial.tamper = func(b *bundle.Bundle) {
				b.Manifest.Files.Guards = slices.DeleteFunc(slices.Clone(b.Manifest.Files.Guards), func(g policy.Guard) bool { return g.Kind == kind })
			}
		}
	}
}
