package hcleval

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func FuzzPrescan(f *testing.F) {
	f.Add("locals { a = [for k, v in { x = 1 } : format(\"%s=%d\", k, v * 2)] }")
	f.Add("/* ( */ description = <<-A\n $${ [ ${\"\\\"%{if true}(%{endif}\"}\n A\nprograms = [(\"a\")]")
	f.Fuzz(checkPrescan)
}

// Random bytes rarely close a heredoc or an interpolation; random tokens often do.
func TestPrescanAgreesWithTheLexer(t *testing.T) {
	pieces := []string{
		`"`, `"`, `\`, "$", "$", "%", "{", "}", "${", "%{", "~}", "<<A\n", "<<-A\n", "<<é\n", "A\n", " A \n", "é\n", "A", "<", "\n", "\n",
		"#", "//", "/*", "*/", "/", "(", "]", "!", "?", "1e", "-", " ", "\u00a0", "\ufeff",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		var source strings.Builder
		for range random.IntN(12) {
			source.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkPrescan(t, source.String())
	}
}

// checkPrescan checks that the scanner treats as code everything that HCL does.
func checkPrescan(t *testing.T, source string) {
	clean, err := ToUTF8([]byte(source + "!"))
	if err != nil {
		return
	}
	s := scanner{text: clean}
	if s.scan(); s.problem != "" {
		return
	}
	tokens, _ := hclsyntax.LexConfig(clean, "", hcl.InitialPos)
	operators := 0
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenBang || token.Type == hclsyntax.TokenQuestion || token.Type == hclsyntax.TokenTemplateControl {
			operators++
		}
	}
	inCode := len(tokens) > 1 && tokens[len(tokens)-2].Type == hclsyntax.TokenBang
	if operators > s.operators || inCode && (s.top().kind == '"' || s.top().kind == heredoc) {
		t.Errorf("in %q HCL finds %d operators, and the scanner %d within %q", clean, operators, s.operators, s.top().kind)
	}
}
