package lint

import "github.com/sbxc/sbxc/policy"

var writeAndExecute = rule{
	Rule: Rule{
		Name:     "write-and-execute",
		Severity: Medium,
		Summary:  "The workload can execute files that it writes on the host.",
		Why:      "It can run its own native code, and the files remain after the run.",
		Fix:      "Do not let paths.write and paths.execute overlap, or build in paths.scratch.",
	},
	family: executeFamily,
	check:  checkWriteAndExecute,
}

func checkWriteAndExecute(a *analysis) []violation {
	var violations []violation
	for _, g := range a.grantsWith(policy.MayRead) {
		if !a.hasRight(g.abs, policy.MayWrite|policy.MayExecute) {
			continue
		}
		if witness := a.witness(policy.Exec, g); witness.Verb != "" && a.hasRight(a.layout.Resolve(witness.Path), policy.MayWrite) {
			writer := a.grantOf(a.decidePath(policy.Write, g.abs))
			violations = append(violations, violation{cause: writer, witness: witness, message: writer.entry + " lets the workload write programs that it can then run"})
		}
	}
	return violations
}
