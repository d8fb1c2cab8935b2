package restore

import (
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestAReviewCanBeKilledAtEachOfItsSteps(t *testing.T) {
	const (
		body   = undoable + `paths { write = ["./", "~/single"] }`
		script = "echo new | tee edited ~/single .git/HEAD > .git/made; rm -r gone; mv renamed moved; ln -sfn moved link; chmod 700 mode"
		state  = describe + "; cat ~/single"
	)
	b := lab.NewBox(t, false)
	before := b.Host("mkdir .git gone renamed mode; echo the old text | tee edited ~/single .git/HEAD gone/f > renamed/f; ln -s edited link; " + state)
	b.Shell(body, script).Exits(0)
	after := b.Host(state)
	b.Sbxc("undo").Exits(0)
	journalled := func() bool {
		areas, _ := filepath.Glob(b.Path("~/.local/state/sbxc/applying/*"))
		return len(areas) > 0
	}
	finished := 0
	for nth := 1; !t.Failed() && killAtCallOnce(t, b.Sandboxed(body, review, "sh", "-ec", script), nth, journalled); nth++ {
		journals, _ := filepath.Glob(b.Path("~/.local/state/sbxc/applying/*/*.json"))
		if next := b.Shell(body, "true").Exits(0).Hides("not applied"); len(journals) > 0 {
			next.Says("was interrupted while it applied a review")
			finished++
		}
		wantOutput(b, state, after)
		b.Sbxc("undo").Exits(0)
		if wantOutput(b, state, before); t.Failed() {
			t.Logf("it was killed at call %d", nth)
		}
	}
	if finished < 20 {
		t.Errorf("only %d reviews were killed and finished", finished)
	}
}
