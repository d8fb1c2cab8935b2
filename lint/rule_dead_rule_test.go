package lint_test

import "testing"

func TestDeadRule(t *testing.T) {
	r := ruleTest{t, "dead-rule"}
	r.fires("read ./docs/a", paths(`read = ["./docs/a"]; deny = ["./docs"]`))
	r.fires("write ./out", paths(`write = ["./out"]; protect = ["./"]`))
	r.fires("connect api.example.com:443", anAPI+`network { deny = ["*.example.com"] }`)
	r.fires(`egress "e" host "*.a.example.com"`, egress(`"*.a.example.com"`, "")+`network { deny = ["*.example.com"] }`)
	r.fires(`egress "e" host "169.254.0.0/16"`, egress(`"169.254.0.0/16"`, ""))
	r.fires(`egress "e"`, egress("", ""))
	r.fires("exec ./tool", `programs = ["./tool"]; `)
	r.fires("env A", `env { pass = ["A"]; set = { A = "1" } }`)
	r.fires("syscall bpf", `syscalls { allow = ["bpf"]; deny = ["@bpf"] }`)
	r.fires("read ./docs/a", paths(`read = ["./"]; deny = ["./docs"]; except = ["./docs/a"]`))
	r.fires(`paths.except "**/a"`, `policy "p" { extends = ["parent"]; paths { except = ["**/a"] } }; policy "parent" { extends = ["std/secrets"] }`)
	r.quiet(withSecrets + paths(`read = ["./"]; except = ["**/a", "./.env.test"]`))
	r.quiet(paths(`read = ["./docs"]; deny = ["~/.ssh", "./docs/a"]`))
	r.quiet(`extends = ["std/git"]; ` + paths(`deny = ["~/.gitconfig"]`))
	r.quiet(egress(`"*.example.com"`, "") + `network { deny = ["example.example.com"] }`)
}
