package credstores_test

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/credstores"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// presetDenies returns the deny entries of std/secrets.
func presetDenies(t *testing.T) []string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "p.sbx")
	if err := os.WriteFile(name, []byte(`policy "p" { extends = ["std/secrets"] }`), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(name, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var denied []string
	for _, rule := range file.Policies[0].Paths {
		if rule.Kind != policy.PathDeny {
			t.Errorf("std/secrets has the %s entry %s; want only deny entries", rule.Kind, rule.Path)
		}
		denied = append(denied, strings.TrimSuffix(string(rule.Path), "/"))
	}
	return denied
}

func TestPresetDeniesExactlyTheStores(t *testing.T) {
	var want []string
	for _, store := range credstores.Stores {
		entry := strings.TrimSuffix(store.Path, "/")
		switch anchor, rest, _ := strings.Cut(entry, "/"); anchor {
		case "**":
			// Lint reports these only when a grant names them. The preset leaves them alone.
		case ".":
			want = append(want, "**/"+rest)
		default:
			want = append(want, entry)
		}
	}
	got := presetDenies(t)
	for _, entry := range want {
		if !slices.Contains(got, entry) {
			t.Errorf("std/secrets does not deny %s", entry)
		}
	}
	for _, entry := range got {
		if !slices.Contains(want, entry) {
			t.Errorf("std/secrets denies %s, which is not in Stores", entry)
		}
	}
}

func TestNamesCoverStoresWithNoFixedLocation(t *testing.T) {
	for _, store := range credstores.Stores {
		if strings.HasPrefix(store.Path, "./") || strings.HasPrefix(store.Path, "**/") {
			if name := strings.ReplaceAll(path.Base(store.Path), "*", "x"); !credstores.MatchesName(name) {
				t.Errorf("MatchesName(%q) = false, but %s is a store", name, store.Path)
			}
		}
	}
}

func TestMatchesName(t *testing.T) {
	for name, want := range map[string]bool{
		".env": true, ".env.eu": true, "secrets.yml": true, "secrets.yaml": true, "prod.tfstate": true, "id_dsa": true,
		".env.example": false, ".envrc": false, "id_rsa.pub": false, "tokenizer": false, "": false,
	} {
		if got := credstores.MatchesName(name); got != want {
			t.Errorf("MatchesName(%q) = %t, want %t", name, got, want)
		}
	}
}
