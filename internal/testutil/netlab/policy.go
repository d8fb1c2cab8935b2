package netlab

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Policy loads the body of a policy block.
func Policy(t testing.TB, body string) *policy.Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "net.sbx")
	if err := os.WriteFile(path, []byte("policy \"net\" {\n"+body+"\n}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return file.Policies[0]
}
