package lang

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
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
	f.Add(strings.Replace(toolTemplate, "type = string", `default = "a.example.com"`, 1) +
		`policy "p" { extends = [for h in ["b", "c"] : { policy = "tool", vars = { host = "${h}.example.com" } }] }`)
	f.Add("dynamic \"policy\" {\nfor_each = { a = {} }\niterator = p\nlabels = [p.key]\ncontent {\nlabels = { owner = try(p.value.owner, can(1)) }\n" +
		"dynamic \"undo\" {\nfor_each = p.value\ncontent {}\n}\n}\n}")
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

// FuzzParseValues checks that a variable file either parses or gets diagnostics.
func FuzzParseValues(f *testing.F) {
	f.Add("a = [\"x\", { b = 1.5 }]\nc = null")
	f.Add(`{"//": "", "a": ["${x}", {"b": 1.5}], "c": null}`)
	f.Fuzz(func(t *testing.T, source string) {
		for _, path := range []string{"v", "v.json"} {
			_, err := ParseValues(path, []byte(source))
			if diagnostics, _ := errors.AsType[Diagnostics](err); err != nil && len(diagnostics) == 0 {
				t.Fatalf("an error without a position: %v", err)
			}
		}
	})
}
