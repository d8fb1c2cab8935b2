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

// checkUnusedDeclaration reports only on a file's first policy, because declarations belong to the
// file.
func checkUnusedDeclaration(a *analysis) []violation {
	if len(a.policy.Unused) == 0 || a.set.firstOf[a.File] != a {
		return nil
	}
	var violations []violation
	for _, d := range a.policy.Unused {
		violations = append(violations, violation{cause: cause{d.Name, d.Origin}, message: "nothing uses " + d.Name})
	}
	return violations
}
