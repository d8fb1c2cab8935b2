package lang

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbxc/sbxc/policy"
)

func TestPresetsSetOnlyPathsAndVariables(t *testing.T) {
	for name, parse := range presets() {
		b, err := parse()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(policy.Policy{Name: b.own.Name, Description: b.own.Description, Paths: b.own.Paths}, b.own, ignoreOrigins); diff != "" || b.extends != nil {
			t.Errorf("%s has entries that merging would not mark as a preset's: %s", name, diff)
		}
		for setting := range b.settings {
			if !strings.HasPrefix(setting, "env.set.") {
				t.Errorf("%s sets %s", name, setting)
			}
		}
		if slices.ContainsFunc(b.own.Paths, func(r policy.PathRule) bool { return r.Kind == policy.PathWrite }) {
			t.Errorf("%s writes to the host", name)
		}
		if formatted, err := Format(name, b.doc.text); err != nil || string(formatted) != string(b.doc.text) {
			t.Errorf("%s is not formatted: %v", name, err)
		}
	}
}

func TestPresetsTogether(t *testing.T) {
	all := `extends = ["` + strings.Join(slices.Collect(maps.Keys(presets())), `", "`) + `"]`
	p := inPolicy(all + "\npaths {\nread = [\"~/\", \"/srv\"]\nwrite = [\"./\"]\n}").last(t)
	for want, accesses := range map[policy.Effect][]string{
		policy.Allow: {"read ./.env.example", "read ./.env.sample", "read ./.env.production.example", "write ./.git/index", "read ./.git/config", "read ~/.gitconfig", "exec ./build/tool"},
		policy.Deny: {
			"read ./.env", "read ./a/b/.env.local", "read ./.env.production.local", "read /srv/app/.env", "read ~/.ssh/id_rsa", "read ~/.npmrc",
			"write ./.git/hooks/pre-commit", "write ./.git/commondir", "write ./.git/modules/a/b/config", "delete ./.git", "write ./.vscode/tasks.json",
		},
	} {
		for _, access := range accesses {
			if got := decide(t, p, access); got.Effect != want {
				t.Errorf("%s gets %+v", access, got)
			}
		}
	}
}

func TestNoPresetReachesACredentialOrAHostCache(t *testing.T) {
	secrets, err := findPreset("std/secrets")
	if err != nil {
		t.Fatal(err)
	}
	accesses := []string{"write ~/.npm/x", "write ~/go/pkg/mod/x", "write ~/.cargo/registry/x", "write ~/.cargo/bin/x", "write ~/.m2/repository/x", "write ~/.cache/pip/x"}
	for _, rule := range secrets.own.Paths {
		if !rule.Path.IsGlob() {
			accesses = append(accesses, "read "+string(rule.Path))
		}
	}
	for name := range presets() {
		p := inPolicy(`extends = ["` + name + `"]`).last(t)
		for _, access := range accesses {
			if got := decide(t, p, access); got.ReachesHost() {
				t.Errorf("%s: %s gets %+v", name, access, got)
			}
		}
	}
}
