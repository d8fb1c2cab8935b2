package policy

// SetFewRules changes the number of rules up to which routes have no index, and returns a function that restores it.
func SetFewRules(n int) (restore func()) {
	before := fewRules
	fewRules = n
	return func() { fewRules = before }
}
