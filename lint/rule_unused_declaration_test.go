package lint_test

import "testing"

func TestUnusedDeclaration(t *testing.T) {
	r := ruleTest{t, "unused-declaration"}
	r.fires("var.host", `variable "host" { default = "a" }; policy "p" { }; policy "q" { }`)
	r.fires("local.n", `locals { n = 1 }; policy "p" { }`)
	r.quiet(`variable "d" { default = "a" }; policy "p" { description = var.d }`)
}
