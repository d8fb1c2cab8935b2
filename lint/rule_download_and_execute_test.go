package lint_test

import "testing"

func TestDownloadAndExecute(t *testing.T) {
	r := ruleTest{t, "download-and-execute"}
	r.fires("exec ./out/example", paths(`write = ["./out/"]; execute = ["./"]`)+anAPI)
	r.quiet(paths(`write = ["./out/"]; execute = ["./"]`))
	r.quiet(paths(`write = ["./out/"]; execute = ["./"]`) + egress(`"api.example.com"`, `methods = ["POST"]`))
	r.quiet(paths(`write = ["./out/"]`) + anAPI)
}
