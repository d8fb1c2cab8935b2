package lint_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

// In each body, EDIT stands for before, and then for the text that advice finds in the finding's fix. The finding
// must then be gone, and the access that the task needs still allowed.
func TestTheFixOfAFindingWorks(t *testing.T) {
	const (
		preset = `^Add ("std/\w+") to extends`
		getter = `egress "e" { hosts = ["api.example.com"]; methods = ["GET"] }`
	)
	for _, c := range []struct{ rule, body, before, advice, needed string }{
		{"secret-read", `extends = [EDIT]; ` + paths(`read = ["./"]`), "", preset, "read ./src"},
		{"secret-exfiltration", `extends = [EDIT]; ` + paths(`read = ["~/"]`) + anAPI, "", preset, "read ~/notes"},
		{"host-executed-write", `extends = [EDIT]; ` + paths(`write = ["./"]`), "", preset, "write ./src/a"},
		{"host-executed-write", paths(`EDIT = ["~/.npm"]`), "write", `For a cache, use paths\.(\w+)`, "write ~/.npm/a"},
		{"host-executed-write", paths(`write = ["./.qwen"]; EDIT = ["./.qwen/settings.json"]`), "read", `add the path to paths\.(\w+)`, "write ./.qwen/a"},
		{"secret-read", withSecrets + paths(`read = ["./"]; except = ["./EDIT"]`), ".env", `^(Remove) or narrow the paths.except entry`, "read ./src"},
		{"policy-write", paths(`write = ["./policies/a.sbx", "./out"]; protect = [EDIT]`), "", `^Add (".*") to paths.protect`, "write ./out/a"},
		{"instruction-write", paths(`write = ["./AGENTS.md"]; EDIT = ["./AGENTS.md"]`), "read", `these files to paths\.(\w+)`, "read ./AGENTS.md"},
		{"ci-config-write", paths(`write = ["./Makefile"]; EDIT = ["./Makefile"]`), "read", `these files to paths\.(\w+)`, "read ./Makefile"},
		{"plaintext-egress", egress(`"api.example.com"`, "ports = [EDIT]"), "80", `Replace port 80 with (\d+)`, "GET https://api.example.com/"},
		{"unused-capability", `capabilities = [EDIT]; ` + getter, `"network_write"`, `with (".*")`, "GET https://api.example.com/"},
		{"raw-tunnel", egress(`"db.example.com"`, `ports = [5432]; protocol = "EDIT"`), "tcp", `Use the protocol (\w+)`, "connect db.example.com:5432"},
		{"multi-tenant-host", egress(`"github.com"`, `EDIT = ["/acme/**"]`), "# ", `your own account with (\w+)`, "GET https://github.com/acme/a"},
	} {
		_, result := check(t, strings.Replace(c.body, "EDIT", c.before, 1))
		found := findingsOf(result, c.rule)
		if len(found) == 0 {
			t.Errorf("%s gets no %s: %+v", c.body, c.rule, result.Findings)
			continue
		}
		edit := regexp.MustCompile(c.advice).FindStringSubmatch(found[0].Fix)
		if edit == nil {
			t.Errorf("the fix of %s for %s is %q", c.rule, c.body, found[0].Fix)
			continue
		}
		p, result := check(t, strings.Replace(c.body, "EDIT", strings.Replace(edit[1], " and ", ", ", 1), 1))
		needed, err := policy.ParseAccess(c.needed)
		if err != nil {
			t.Fatal(err)
		}
		if left := findingsOf(result, c.rule); len(left) > 0 || p.Decider(policy.AssumedLayout()).Decide(needed).Effect != policy.Allow {
			t.Errorf("%q in %s leaves %+v, or denies %s", found[0].Fix, c.body, left, c.needed)
		}
	}
}
