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
	family: running,
	check:  checkWriteAndExecute,
}

func checkWriteAndExecute(r *reach) []fault {
	var faults []fault
	for _, g := range r.granting(policy.MayRead) {
		if !r.holds(g.abs, policy.MayWrite|policy.MayExecute) {
			continue
		}
		if witness := r.witness(policy.Exec, g); witness.Verb != "" && r.holds(r.layout.Resolve(witness.Path), policy.MayWrite) {
			_, writer := r.try(policy.Write, g.abs)
			faults = append(faults, fault{cause: causeOf(writer), witness: witness, message: writer.Rule + " lets it write programs that it can then run"})
		}
	}
	return faults
}
