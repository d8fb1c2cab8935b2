package workspace

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTwoSpellingsOfANameAreNotTakenForCaseFolding(t *testing.T) {
	path := t.TempDir()
	for _, name := range []string{"readme", "README"} {
		if err := os.WriteFile(filepath.Join(path, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		dir, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if ignoresCase(dir) {
			t.Errorf("the directory was taken to ignore case once it had %s", name)
		}
		dir.Close()
	}
}
