package lang

import (
	"testing"
	"time"

	"github.com/sbxc/sbxc/policy"
)

func TestExceptLiftsOnlyItsOwnPolicysEntries(t *testing.T) {
	const (
		secrets = `extends = ["std/secrets"]` + "\n"
		both    = `extends = ["parent", "std/secrets"]` + "\n"
		parent  = `extends = ["parent"]` + "\n"
		except  = `paths { except = ["**/vendor"] }`
		deny    = `paths { deny = ["**/.env"] }`
		lifted  = "paths {\n deny = [\"**/.env\"]\n except = [\"**/vendor\"]\n}"
	)
	for _, c := range []struct {
		name, parent, child string
		want                policy.Effect
	}{
		{"its own", "", parent + lifted, policy.Allow},
		{"a preset that it names", "", both + except, policy.Allow},
		{"a parent's", deny, parent + lifted, policy.Deny},
		{"a parent's preset", secrets, parent + except, policy.Deny},
		{"a preset that a parent names too", secrets, both + except, policy.Deny},
		{"the same, named first", secrets, `extends = ["std/secrets", "parent"]` + "\n" + except, policy.Deny},
		{"a preset that both lift", secrets + except, both + except, policy.Allow},
		{"a preset that the parent lifts elsewhere", secrets + `paths { except = ["./a"] }`, both + except, policy.Deny},
		{"a parent lifts its own", lifted, parent, policy.Allow},
		{"a parent does not lift the child's", except, parent + deny, policy.Deny},
	} {
		p := memory{"a.sbx": `
policy "reader" {
  capabilities = ["file_read"]
  paths { read = ["./"] }
}
policy "parent" {
` + c.parent + `
}
policy "child" {
` + c.child + `
}
policy "p" { extends = ["reader", "child"] }`}.last(t)
		if got := decide(t, p, "read ./vendor/a/.env"); got.Effect != c.want || decide(t, p, "read ./b/.env").Effect != policy.Deny {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestUndoHasDefaultsAndIsInherited(t *testing.T) {
	for text, want := range map[string]policy.Undo{
		"policy \"p\" {\n undo {}\n}": {Keep: 7 * 24 * time.Hour, Size: 2 << 30},
		"policy \"a\" {\n undo { keep = \"1d\" }\n}\npolicy \"p\" { extends = [\"a\"] }":                               {Keep: 24 * time.Hour, Size: 2 << 30},
		"policy \"a\" {\n undo { keep = \"1d\" }\n}\npolicy \"p\" {\n extends = [\"a\"]\n undo { size = \"1MiB\" }\n}": {Keep: 24 * time.Hour, Size: 1 << 20},
	} {
		if got := (memory{"a.sbx": text}).last(t).Undo; got == nil || got.Keep != want.Keep || got.Size != want.Size {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}
