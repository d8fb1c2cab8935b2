package lang

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func loadValues(t *testing.T, opts Options) string {
	t.Helper()
	opts.Source = text("variable \"any\" { default = \"x\" }\nvariable \"n\" {\ntype = number\ndefault = 1\n}\npolicy \"p\" {}")
	file, err := Load("/policies/a.sbx", opts)
	if err != nil {
		return err.Error()
	}
	variables := file.Policies[0].Variables
	return variables[0].Value + " " + variables[1].Value
}

func mustParseValues(t *testing.T, path, source string) Values {
	t.Helper()
	values, err := ParseValues(path, []byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestVariableFilesMeanTheSameHoweverTheyAreSaved(t *testing.T) {
	for path, clean := range map[string]string{
		"prod.sbxvars": "# Production.\nany = [\"é\", \"$${x}\"]\nn = \"2\"\nother = true\n",
		"PROD.JSON":    "{\"//\": \"Production.\",\n\"any\": [\"é\", \"${x}\"],\n\"n\": 2}\n",
	} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, source := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), wide} {
			wantSame(t, loadValues(t, Options{Values: mustParseValues(t, path, source)}), `["é", "$${x}"] 2`)
		}
	}
}

func TestLaterValuesWin(t *testing.T) {
	first, second := mustParseValues(t, "1", "any = 1\nn = 5"), mustParseValues(t, "2", "any = 2")
	wantSame(t, loadValues(t, Options{Values: first.With(second)}), "2 5")
	wantSame(t, loadValues(t, Options{Values: second.With(first), Vars: map[string]string{"n": "7"}}), "1 7")
	wantSame(t, loadValues(t, Options{Values: mustParseValues(t, "dir/3", "\nn = []")}),
		"/policies/a.sbx:2:1: the value given for var.n at dir/3:2 is not a number: number required, but have tuple")
}

func TestErrorsInAVariableFile(t *testing.T) {
	for _, c := range [][3]string{
		{"d/v", "a = prod", "d/v:1:5: prod is not a value"},
		{"v", "a = var.b", "this file has no variables"},
		{"v", "a = 1\na = 2", "v:2:1: attribute redefined"},
		{"v", `variable "a" {}`, "a variable file has no blocks"},
		{"v", ` {"a": 1}`, "end its name with .json"},
		{"v", `a = format("%9999999999s", "")`, "evaluation is limited"},
		{"v", strings.Repeat("#", MaxFileSize+1), "limited to 8 MiB"},
		{"v.json", "", "not valid JSON"},
		{"v.json", "{\n\"a\": 1,\n}", "v.json:3:1: the file is not valid JSON"},
		{"v.json", `[{"a": 1}]`, "one JSON object"},
		{"v.json", `{"a": 1, "a": 2}`, "duplicate"},
		{"v.json", `{"a": {"b": 1, "b": 2}}`, "duplicate"},
		{"v.json", "{\"a\": \"\xe9\"}", "not UTF-8"},
		{"v.json", `{"a": 1e600000000}`, "a number is limited"},
		{"v.json", `{"a": ` + strings.Repeat("9", 1e6) + "}", "100 digits"},
		{"v.json", `{"${": ` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + "}", "nesting is limited"},
		{"v.json", `{"a": [` + strings.Repeat("1,", 5e5) + "1]}", "a JSON file is limited"},
	} {
		_, err := ParseValues(c[0], []byte(c[1]))
		wantError(t, err, c[2])
	}
}
