package lint

var unusedDeclaration = rule{
	Rule: Rule{
		Name:     "unused-declaration",
		Severity: Low,
		Summary:  "Declares a variable or a local that nothing uses.",
		Why:      "Setting it changes nothing, though it looks as if it did.",
		Fix:      "Use the declaration or remove it.",
	},
	check: checkUnusedDeclaration,
}

// The declarations are the file's, so its first policy answers for them.
func checkUnusedDeclaration(r *reach) []fault {
	if len(r.policy.Unused) == 0 || r.set.firstOf[r.File] != r {
		return nil
	}
	var faults []fault
	for _, d := range r.policy.Unused {
		faults = append(faults, fault{cause: cause{d.Name, d.Origin}, message: "nothing uses " + d.Name})
	}
	return faults
}
