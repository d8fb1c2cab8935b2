package lint_test

import (
	"testing"

	"github.com/sbxc/sbxc/lint"
)

func TestPolicyWrite(t *testing.T) {
	r := ruleTest{t, "policy-write"}
	r.fires("write ./ci/deploy.sbx", paths(`write = ["./ci/deploy.sbx"]`))
	r.quiet(paths(`write = ["./src"]`))
	r.quiet(paths(`write = ["./ci/deploy.sbx"]; protect = ["**/*.sbx"]`))
	for _, grant := range []string{"./sbxc.lock", "./ci/.sbxc.hcl", "./.sbx", "./.sbx/modules"} {
		r.fires("write "+grant, paths(`write = ["`+grant+`"]`))
		r.quiet(withRepo + paths(`write = ["`+grant+`"]`))
		r.quiet(paths(`write = ["` + grant + `"]; protect = ["**/*.sbx", "**/.sbx", "**/sbxc.lock", "**/.sbxc.hcl"]`))
	}
	r.quiet(paths(`write = ["./sbxc.lock.txt", "./.sbxc"]`))
	// A writable checkout is reported once, by ci-config-write.
	r.quiet(withRepo + paths(`write = ["./"]`))

	writer, other := subject(t, paths(`write = ["./ci"]`)), subject(t, "")
	other.File = "ci/deploy.sbx"
	found := findingsOf(lint.Check([]lint.Subject{writer, other}, options)[0], r.rule)
	if len(found) != 1 || found[0].Witness != "write ./ci/deploy.sbx" {
		t.Errorf("want a finding on the other file of the set, got %+v", found)
	}
}
