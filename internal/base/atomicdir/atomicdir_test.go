package atomicdir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectFiles(t *testing.T, pattern string, want ...string) {
	t.Helper()
	found, err := filepath.Glob(pattern)
	check(t, err)
	for i := range found {
		found[i] = filepath.Base(found[i])
	}
	if !slices.Equal(found, want) {
		t.Errorf("%s matches %q, want %q", pattern, found, want)
	}
}

func TestReplace(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "missing")
	dir := filepath.Join(parent, "out")
	check(t, Replace(dir, []File{{Name: "old"}, {Name: "kept"}}, nil, nil))
	check(t, Replace(dir, []File{{Name: "run", Executable: true}}, []string{"old"}, []string{"kept", "absent"}))
	expectFiles(t, dir+"/*", "kept", "run")
	if info, err := os.Stat(dir + "/run"); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the script is not executable: %v, %v", info, err)
	}

	if Replace(dir, []File{{Name: "twice"}, {Name: "twice"}}, []string{"kept", "run"}, nil) == nil {
		t.Error("a write that fails halfway succeeds")
	}
	expectFiles(t, dir+"/*", "kept", "run")
	expectFiles(t, parent+"/*", "out")
}

func TestAnUnexpectedFileIsNotDeleted(t *testing.T) {
	parent := t.TempDir()
	check(t, Replace(parent+"/out", []File{{Name: "old"}, {Name: "unexpected"}}, nil, nil))
	check(t, Replace(parent+"/out", []File{{Name: "new"}}, []string{"old"}, nil))
	expectFiles(t, parent+"/.sbxc-*/*", "unexpected")
}

func TestExchangeInSteps(t *testing.T) {
	parent := t.TempDir()
	a, b := parent+"/a", parent+"/b"
	check(t, Replace(a, []File{{Name: "first"}}, nil, nil))
	check(t, Replace(b, []File{{Name: "second"}}, nil, nil))
	check(t, exchangeInSteps(a, b))
	expectFiles(t, a+"/*", "second")
	if exchangeInSteps(parent+"/absent", b) == nil {
		t.Error("an exchange with a missing directory succeeds")
	}
	expectFiles(t, b+"/*", "first")
	expectFiles(t, parent+"/*", "a", "b")
}
