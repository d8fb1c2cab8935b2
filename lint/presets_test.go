package lint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

func presetOver(t *testing.T, preset string) *policy.Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.sbx")
	text := "policy \"p\" {\n extends = [\"" + preset + "\"]\n capabilities = [\"full_file\"]\n paths { write = [\"/\"] }\n}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return file.Policies[0]
}

// Each preset guards every path in its rule's table, and the table has every path that the preset
// guards.
func TestTablesAgreeWithPresets(t *testing.T) {
	for _, c := range []struct {
		preset  string
		table   *pathTable
		verb    policy.Verb
		anchors []string
	}{
		{"std/secrets", &credentialStores, policy.Read, []string{"~", ".", ""}},
		{"std/repo", &hostExecutedPaths, policy.Write, []string{"."}},
	} {
		p := presetOver(t, c.preset)
		decider := p.Decider(policy.AssumedLayout())
		for _, row := range c.table.rows {
			anchor, _, _ := strings.Cut(row.Path, "/")
			access := policy.Access{Verb: c.verb, Path: policy.Path(strings.ReplaceAll(row.Path, "*", "any"))}
			if slices.Contains(c.anchors, anchor) && decider.Decide(access).ReachesHost() {
				t.Errorf("%s allows %s", c.preset, access)
			}
		}
		for _, rule := range p.Paths {
			path := strings.NewReplacer("/**/", "/any/", "**/", "./", "*", "any").Replace(string(rule.Path))
			abs := policy.AssumedLayout().Resolve(policy.Path(path))
			// policy-write reports these.
			if slices.Contains(knownpaths.PolicyInputs, filepath.Base(path)) {
				continue
			}
			if rule.Origin.FromPreset() && len(c.table.overlapsWith(&hostGrant{abs: abs, anchored: anchorPath(abs, policy.AssumedLayout())})) == 0 {
				t.Errorf("%s guards %s, which the table lacks", c.preset, rule.Path)
			}
		}
	}
}
