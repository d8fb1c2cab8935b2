package lint_test

import "testing"

func TestUnusedCapability(t *testing.T) {
	r := ruleTest{t, "unused-capability"}
	r.fires("environment_access", `capabilities = ["environment_access"]; `)
	r.fires("full_file", `capabilities = ["full_file"]; `)
	r.fires("network_write", `capabilities = ["network_read", "network_write"]; `+egress(`"api.example.com"`, `methods = ["GET"]`))
	r.quiet(`capabilities = ["read_only", "spawn_process"]; ` + paths(`read = ["./docs"]`))
}

func TestCapabilityThatOnlyAChildUses(t *testing.T) {
	const parent = `policy "base" { capabilities = ["file_read"] }; `
	r := ruleTest{t, "unused-capability"}
	r.quiet(parent + `policy "child" { extends = ["base"]; paths { read = ["./a"] } }`)
	r.fires("file_read", parent+`policy "child" { extends = ["base"]; capabilities = ["file_read"]; paths { read = ["./a"] } }`)
}
