package lint_test

import (
	"testing"

	"github.com/sbxc/sbxc/lint"
)

func TestCrossSandboxFlow(t *testing.T) {
	r := ruleTest{t, "cross-sandbox-flow"}
	pair := func(weak, strong string) string {
		const caps = `capabilities = ["full_file", "full_network"]; `
		return `policy "weak" { ` + caps + weak + ` }; policy "strong" { ` + caps + strong + ` }`
	}
	r.fires("write ./build", pair(paths(`write = ["./build"]`), paths(`execute = ["./"]`)+anAPI))
	r.fires("write ./bin", pair(paths(`write = ["./"]`), paths(`execute = ["./bin"]`)+anAPI))
	r.fires("write ./", pair(paths(`write = ["./"]`), `extends = ["std/node"]; `+anAPI))
	r.quiet(pair(paths(`write = ["./out"]`), `extends = ["std/node"]; `+anAPI))
	r.quiet(pair(paths(`write = ["./"]`)+anAPI, paths(`execute = ["./bin"]`)+anAPI))
	r.quiet(pair(paths(`write = ["./out"]`), paths(`execute = ["./bin"]`)+anAPI))
	r.quiet(pair(paths(`write = ["./"]; protect = ["./bin"]`), paths(`execute = ["./bin"]`)+anAPI))

	weak, strong := subject(t, paths(`write = ["./"]`)), subject(t, paths(`execute = ["./"]`)+anAPI)
	strong.File = "elsewhere/p.sbx"
	if found := findingsOf(lint.Check([]lint.Subject{weak, strong}, options)[0], r.rule); len(found) > 0 {
		t.Errorf("two directories are treated as one workspace: %+v", found)
	}
}
