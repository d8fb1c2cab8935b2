package policy_test

import (
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestProgramNameUnderADenial(t *testing.T) {
	const (
		glob            = `paths.deny "/usr/bin/python*" forbids /usr/bin/python3`
		relocatedSuffix = ", but not a file of that name in another executable directory, such as "
	)
	for _, c := range []struct {
		policy string
		effect policy.Effect
		reason string
	}{
		{"deny /usr/bin/python*", policy.Deny, glob + relocatedSuffix + "/usr/local/bin/python3"},
		{"deny /bin/python*", policy.Deny, `paths.deny "/bin/python*" forbids /usr/bin/python3` + relocatedSuffix + "/usr/local/bin/python3"},
		{"deny /usr/**/python*", policy.Deny, `paths.deny "/usr/**/python*" forbids /usr/bin/python3`},
		{"deny /usr/bin/python3 | execute ./bin", policy.Deny, `paths.deny "/usr/bin/python3" forbids /usr/bin/python3` + relocatedSuffix + "./bin/python3"},
		{"deny /usr/bin/python* | execute ./bin | deny **/python*", policy.Deny, glob + relocatedSuffix + "/usr/local/bin/python3"},
		{"deny /usr/bin/python* | programs git", policy.Deny, "programs does not list python3"},
		{"deny /usr/bin/python* | programs /usr/bin/python3", policy.Deny, `paths.deny "/usr/bin/python*" forbids it`},
		{"deny /usr/sbin | programs ./bin/python3", policy.Deny, "no paths.execute entry covers it"},

		// The policy provides for another file of that name.
		{"deny /usr/bin/python* | execute ./bin", policy.Allow, `paths.execute "./bin" grants ./bin/python3, although ` + glob},
		{"deny /usr/bin/python* | programs python3", policy.Allow, `programs "python3" grants /usr/local/bin/python3, although ` + glob},

		{"deny /usr/bin/python3 | programs ./bin/python3 | execute ./", policy.Allow, `programs "./bin/python3" grants it`},

		// These entries say nothing about where python3 is installed.
		{"deny /usr/bin/perl*", policy.Allow, "the system base (/bin) grants it"},
		{"deny /usr/local/bin/p*", policy.Allow, `the system base (/bin) grants /usr/bin/python3, although paths.deny "/usr/local/bin/p*" forbids /usr/local/bin/python3`},
		{"deny /usr/bin/*", policy.Allow, `the system base (/usr/local/bin) grants /usr/local/bin/python3, although paths.deny "/usr/bin/*" forbids /usr/bin/python3`},
	} {
		got := sketch(t, c.policy).Decider(policy.AssumedLayout()).Decide(policy.Access{Verb: policy.Exec, Name: "python3"})
		if got.Effect != c.effect || got.Reason != c.reason {
			t.Errorf("%s:\n got %s: %s\nwant %s: %s", c.policy, got.Effect, got.Reason, c.effect, c.reason)
		}
	}
}

// The comparison is of files, so a name that is denied does not hide the files that still run.
func TestDeniedProgramNameHidesNoGain(t *testing.T) {
	checkRows(t, [][]string{
		{"programs git | deny /usr/bin/python*", "programs git python3 | deny /usr/bin/python*", "exec python3 :: run python3"},
		{"programs git | deny /usr/bin/s*", "deny /usr/bin/s*", "exec curl :: run any program"},
		{"deny /usr/bin/python* | deny /usr/local/bin/python*", "deny /usr/bin/python*",
			`exec /usr/local/bin/python* :: read and execute what paths.deny "/usr/local/bin/python*" covers`},
	})
}
