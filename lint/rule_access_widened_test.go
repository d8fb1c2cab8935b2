package lint_test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

func widened(t *testing.T, before, after string) lint.Result {
	t.Helper()
	s := subject(t, after)
	s.Base = &lint.Base{Policy: load(t, before)[0]}
	return checkOne(s)
}

func TestAccessWidened(t *testing.T) {
	docs, more := paths(`read = ["./docs"]`), paths(`read = ["./docs", "./a\u0024{b}\"\n\\"]`)
	if result := widened(t, more, docs); result.Fails(lint.High) || result.Change.Verdict != policy.Narrower {
		t.Errorf("narrowing returns %+v", result)
	}
	found := findingsOf(widened(t, docs, more), "access-widened")
	if len(found) != 1 || found[0].Waived {
		t.Fatalf("want one gain, got %+v", found)
	}
	checkWitness(t, load(t, more)[0], found[0])

	pasted := found[0].Waiver + "; "
	waiver := strings.Replace(pasted, "Say why this is needed.", "The tool reads it.", 1)
	for name, c := range map[string]struct {
		before, after string
		fails, stale  bool
	}{
		"the printed waiver with a reason":  {docs, more + waiver, false, false},
		"the printed waiver as it is":       {docs, more + pasted, true, true},
		"a waiver with no match":            {docs, more + `waive "access-widened" { reason = "All." }`, true, true},
		"a waiver that the base had":        {docs + waiver, more + waiver, true, false},
		"a merged waiver":                   {more + waiver, more + waiver, false, false},
		"a new waiver with no gain":         {more, more + waiver, false, true},
		"a second gain beside a waived one": {docs, more + anAPI + waiver, true, false},
	} {
		result := widened(t, c.before, c.after)
		if stale := len(findingsOf(result, "stale-waiver")) > 0; result.Fails(lint.High) != c.fails || stale != c.stale {
			t.Errorf("%s: want fails %t and stale %t, got %+v", name, c.fails, c.stale, result.Findings)
		}
	}
}

func TestNewPolicyIsAllGain(t *testing.T) {
	s := subject(t, `capabilities = ["read_only"]; `+paths(`read = ["./docs"]`)+anAPI)
	s.Base = &lint.Base{}
	if result := checkOne(s); !result.Change.New || len(findingsOf(result, "access-widened")) != 2 {
		t.Errorf("want the path and the host as gains, got %+v", result.Findings)
	}
}
