package staging

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The test writes to the upper directory itself, so nothing but Apply enforces the policy.
func TestApplySkipsWhatThePolicyGuards(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	for _, guards := range []string{"", `protect = ["./link/a/b", "./file/a", "./dir/protected", "./.git/config"]` + "\n" + `deny = ["**/.env"]`} {
		home, host := realPath(t.TempDir()), realPath(t.TempDir())
		file := filepath.Join(home, "p.sbx")
		must(os.WriteFile(file, []byte("policy \"p\" {\ncapabilities = [\"full_file\"]\npaths {\nwrite = [\"./\"]\n"+guards+"\n}\n}\n"), 0o600))
		source, err := lang.Load(file, lang.Options{})
		must(err)
		p, err := source.Policy("p")
		must(err)
		area, err := Open(filepath.Join(home, "data"), host, p.Decider(policy.Layout{Home: home, Workspace: host}), true)
		must(err)
		mounts := []protocol.Mount{{Path: host, Source: host, Backing: policy.BackedByHost, Rights: policy.MayWrite}}
		must(area.RedirectWrites(mounts), area.Snapshot(func(warning string) { t.Error(warning) }))

		upper := mounts[0].Stage.Upper
		must(os.Symlink("dir", upper+"/link"), os.Mkdir(upper+"/dir", 0o755), os.Mkdir(upper+"/.git", 0o755))
		guarded := map[string]bool{"file": true, "dir/protected": true, "dir/.env": true, ".git/config": true, "dir/free": false, ".git/HEAD": false}
		for name := range guarded {
			must(os.WriteFile(filepath.Join(upper, name), nil, 0o644))
		}
		guarded["link"] = true
		area.Apply(area.Changes())
		must(area.Close())
		for name, isGuarded := range guarded {
			if _, err := os.Lstat(filepath.Join(host, name)); (err != nil) != (isGuarded && guards != "") {
				t.Errorf("with guards %q, %s: %v", guards, name, err)
			}
		}
	}
}
