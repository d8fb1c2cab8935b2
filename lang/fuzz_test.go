package lang

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func seed(f *testing.F) {
	paths, _ := filepath.Glob("../testdata/policies/*.sbx")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(source))
	}
	f.Add("locals { a = [for k, v in { x = 1 } : format(\"%s=%d\", k, v * 2)] }\npolicy \"p\" { programs = local.a[*] }")
	f.Add("policy \"p\" {\n/* ( */ description = <<-A\n $${ [ ${\"\\\"%{if true}(%{endif}\"}\n A\nprograms = [(\"a\")]\n}")
}

// FuzzLoad checks that text either loads or gets diagnostics, and that formatting
// is stable and keeps the meaning.
func FuzzLoad(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, source string) {
		file, err := text(source).load()
		if err != nil {
			if diagnostics, _ := errors.AsType[Diagnostics](err); len(diagnostics) == 0 {
				t.Fatalf("an error without a position: %v", err)
			}
			return
		}
		formatted, err := Format("a.sbx", []byte(source))
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Format("a.sbx", formatted); err != nil || string(again) != string(formatted) {
			t.Fatalf("formatting again returns %v and\n%s", err, again)
		}
		after, err := text(string(formatted)).load()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(file.Policies, after.Policies, ignoreOrigins); diff != "" {
			t.Fatal(diff)
		}
	})
}

func FuzzPrescan(f *testing.F) {
	seed(f)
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
	clean, err := toUTF8([]byte(source + "!"))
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
