//go:build linux

package fleet

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestATreeDeeperThanTheDescriptorLimitIsRemoved(t *testing.T) {
	outside, top := t.TempDir(), t.TempDir()
	kept := filepath.Join(outside, "kept")
	lab.Check(t, os.WriteFile(kept, nil, 0o600))
	t.Chdir(top)
	for range 300 {
		lab.Check(t, os.Symlink(outside, "link"))
		lab.Check(t, os.WriteFile("\xff not UTF-8", nil, 0))
		lab.Check(t, os.Mkdir("a-name-that-soon-exceeds-the-longest-path", 0o700))
		lab.Check(t, os.Chdir("a-name-that-soon-exceeds-the-longest-path"))
		lab.Check(t, os.Chmod("..", 0))
	}
	var limit syscall.Rlimit
	lab.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	lab.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	err := removeTree(top)
	lab.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	lab.Check(t, err)
	if _, err := os.Lstat(top); err == nil {
		t.Error("the tree is still there")
	}
	_, err = os.Stat(kept)
	lab.Check(t, err)
}
