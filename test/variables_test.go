package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const policyWithVariables = `variable "dirs" {}
policy "tool" {
  labels       = { owner = "data", tier = "1" }
  extends      = ["std/secrets"]
  capabilities = ["full_file", "spawn_process"]
  paths { write = var.dirs }
}
`

func TestARunProtectsItsVariableFileAndRecordsItsLabels(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./tool.sbx", policyWithVariables)
		b.Write("./prod.sbxvars", `dirs = ["./"]`)
		run := func(script string) lab.Outcome {
			return b.Sbxc("run", "tool.sbx", "--var-file", "prod.sbxvars", "--label", "tier=2", "--", "sh", "-c", script)
		}
		run("echo >other.sbxvars").Exits(0)
		run("echo >prod.sbxvars").Fails()
		run("rm prod.sbxvars").Fails()
		run("cat prod.sbxvars").Prints(`dirs = ["./"]`)
		b.Sbxc("audit", "show", "--label", "owner=data", "--format", "json").Shows(`"labels":{"owner":"data","tier":"2"}`)
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestALearnedChildPassesTheValuesOn(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./tool.sbx", policyWithVariables)
		b.Write("./prod.json", `{"dirs": ["./out/"]}`)
		b.Write("./data/input", "text")
		command := []string{"--", "sh", "-c", "cat data/input >out/copy; cat out/copy"}
		b.Mkdir("./out")
		learned(b, "child.sbx", append([]string{"tool.sbx", "--var-file", "prod.json"}, command...)...).Shows(`"dirs" = ["./out/"]`)
		b.Sbxc(append([]string{"run", "child.sbx"}, command...)...).Prints("text")
	})
}
