package lint_test

import (
	"slices"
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

func TestAWeakeningThatGainsNoAccessNeedsAWaiver(t *testing.T) {
	const same = `description = "d"; `
	waive := func(attributes string) string {
		return `waive "host-loopback" { reason = "A test server."; ` + attributes + ` }; `
	}
	const one, soon, later = `match = "connect localhost:80"; `, `expires = "2099-01-31"; `, `expires = "2099-06-30"; `
	claims := func(lists string) string { return `test "t" { ` + lists + ` }; ` }
	for _, c := range []struct{ before, after, want string }{
		{`env { set = { npm_config_ignore_scripts = "true" } }; `, same, "no longer sets npm_config_ignore_scripts"},
		{`extends = ["std/git"]; `, same, "no longer sets the variables of std/git"},
		{claims(`deny = ["read /srv/db"]`), same, "no longer tests that read /srv/db is denied"},
		{claims(`deny = ["read /srv/db"]`), claims(`allow = ["read /srv/db"]`), "no longer tests that read /srv/db is denied"},
		{claims(`deny = ["read /srv/db"]; allow = ["spawn"]`), `test "renamed" { deny = ["read /srv/db"] }; `, ""},
		{waive(soon), waive(later), "waives host-loopback until 2099-06-30, and not only until 2099-01-31"},
		{waive(one + soon), waive(one), "waives host-loopback for connect localhost:80 with no expiry, and not only until 2099-01-31"},
		{waive(soon), waive(one), "waives host-loopback for connect localhost:80 with no expiry, and not only until 2099-01-31"},
		{waive(one + soon), waive(later), "waives host-loopback until 2099-06-30, and not only until 2099-01-31"},
		{waive(later), waive(soon), ""},
		{waive(soon), same, ""},
	} {
		result := widened(t, c.before, c.after)
		// Dropping a preset also drops its denials, which are gains.
		found := slices.DeleteFunc(findingsOf(result, "access-widened"), func(f lint.Finding) bool { return f.Witness != "" })
		if c.want == "" && len(found) == 0 {
			continue
		} else if len(found) != 1 || found[0].Match != c.want {
			t.Errorf("from %s to %s: want %q, got %+v", c.before, c.after, c.want, found)
			continue
		}
		waiver := strings.Replace(found[0].Waiver, "Say why this is needed.", "Agreed.", 1) + "; "
		for _, f := range findingsOf(widened(t, c.before, c.after+waiver), "access-widened") {
			if f.Match == c.want && !f.Waived {
				t.Errorf("%s does not accept its finding", waiver)
			}
		}
	}
}
