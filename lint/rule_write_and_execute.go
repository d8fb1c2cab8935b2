package lint

import "github.com/sbxc/sbxc/policy"

var writeAndExecute = rule{
	Rule: Rule{
		Name:     "write-and-execute",
		Severity: Medium,
		Summary:  "Can run the host's files that it writes.",
		Why:      "The workload can bring its own native code, and what it leaves there outlasts the run.",
		Fix:      "Keep paths.write and paths.execute apart, or build in paths.scratch.",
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
			_, writer := a.decidePath(policy.Write, g.abs)
			violations = append(violations, violation{cause: causeOf(writer), witness: witness, message: writer.Rule + " lets the workload write programs that it can then run"})
		}
	}
	return violations
}
