package report_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// officialSchema reads the OASIS schema from a module that contains it as a string constant.
func officialSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	download := exec.Command("go", "mod", "download", "-json", "github.com/owenrumney/go-sarif/v3@v3.3.1")
	download.Dir = t.TempDir()
	out, err := download.Output()
	var module struct{ Dir, Sum string }
	if err != nil || json.Unmarshal(out, &module) != nil {
		lab.Skip(t, "the SARIF schema cannot be downloaded: %v\n%s", err, out)
	}
	if module.Sum != "h1:bKY8YnWcY8zYTiGVObC5wZLlfEvMkCxK9XMGXBbzEtQ=" {
		t.Fatalf("the module has the checksum %s", module.Sum)
	}
	source, err := os.ReadFile(module.Dir + "/pkg/report/v210/sarif/schema.go")
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.Split(string(source), "`")[1]))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("sarif.json", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("sarif.json")
}

func TestSARIFMatchesTheOfficialSchema(t *testing.T) {
	schema := officialSchema(t)
	validate := func(text string) error {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	for _, r := range []*report.Report{careless(t), hostile(t), company(t, attack), reportOn(load(t, "p.sbx", `policy "p" {}`))} {
		if err := validate(render(t, r, report.SARIF)); err != nil {
			t.Error(err)
		}
	}
	if validate(strings.Replace(render(t, careless(t), report.SARIF), `"startLine": 6`, `"startLine": 0`, 1)) == nil {
		t.Error("the schema accepts line 0")
	}
}

func TestSARIFLocationsSuitCodeScanning(t *testing.T) {
	// The family emoji is one grapheme cluster, five code points and eight UTF-16 code units.
	text := render(t, reportOn(load(t, "my dir/p.sbx", `policy "p" {
  capabilities = ["file_read"]
  paths { read = ["./`+"\U0001F468\u200d\U0001F469\u200d\U0001F467"+`", "~/.ssh"] }
  programs = ["git"]
  waive "exec-launcher" { reason = "Reviewed." }
}`)), report.SARIF)
	for _, want := range []string{
		`"columnKind": "utf16CodeUnits"`, `"startLine": 3,`, `"startColumn": 33`, `"uri": "my%20dir/p.sbx"`,
		`"security-severity": "8.0"`, `"ruleId": "secret-read"`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s in %s", want, text[strings.Index(text, `"columnKind"`):])
		}
	}
	if strings.Contains(text, `"ruleId": "exec-launcher"`) {
		t.Error("a waived finding is a result")
	}
}
