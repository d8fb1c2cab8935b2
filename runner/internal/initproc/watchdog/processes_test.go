package watchdog

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheWorkloadIsNeitherInitNorAProcessGroup(t *testing.T) {
	proc := t.TempDir()
	for _, name := range []string{"0", "1", "7", "self"} {
		if err := os.Mkdir(filepath.Join(proc, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	dir, err := os.Open(proc)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if got := Proc(dir.Fd()).Workload(); !slices.Equal(got, []int{7}) {
		t.Errorf("the workload is %v, want only 7", got)
	}
}
