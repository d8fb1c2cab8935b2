package lint_test

import "testing"

func TestWriteAndExecute(t *testing.T) {
	r := ruleTest{t, "write-and-execute"}
	r.fires("exec ./out/example", paths(`write = ["./out/"]; execute = ["./"]`))
	r.fires("exec ./bin", paths(`write = ["./"]; execute = ["./bin"]`))
	r.quiet(paths(`write = ["./out/"]; execute = ["./bin"]`))
	r.quiet(paths(`write = ["./out/"]; execute = ["./"]`) + `programs = ["cat"]; `)
	r.quiet(paths(`write = ["./out/"]; execute = ["./"]`) + anAPI)
}
