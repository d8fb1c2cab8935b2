package lint_test

import "testing"

func TestInstructionWrite(t *testing.T) {
	r := ruleTest{t, "instruction-write"}
	r.fires("write ./AGENTS.md", paths(`write = ["./AGENTS.md"]`))
	r.fires("write ./.github/CODEOWNERS", paths(`write = ["./.github/CODEOWNERS"]`))
	r.quiet(paths(`read = ["./AGENTS.md"]; write = ["./docs/"]`))
	r.quiet(withRepo + paths(`write = ["./"]`))
}
