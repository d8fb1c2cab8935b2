package lint

var unusedDeclaration = rule{
	Rule: Rule{
		Name:     "unused-declaration",
		Severity: Low,
		Summary:  "A variable or local is declared but never used.",
		Why:      "Changing its value looks as if it would affect the policy, but does not.",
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
