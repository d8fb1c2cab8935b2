package lint_test

import "testing"

func TestCIConfigWrite(t *testing.T) {
	r := ruleTest{t, "ci-config-write"}
	r.fires("write ./.github/workflows/ci.yml", withRepo+paths(`write = ["./"]`))
	r.fires("write ./Makefile", paths(`write = ["./Makefile"]`))
	r.quiet(paths(`write = ["./src"]`))
	r.quiet(paths(`write = ["./.github"]; protect = ["./.github/workflows", "./.github/actions"]`))
}
