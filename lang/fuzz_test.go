package lang

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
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
