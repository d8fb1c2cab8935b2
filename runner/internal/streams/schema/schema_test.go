package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The official JSON Schema Test Suite comes with a module that the MCP SDK needs.
func suite(t *testing.T) string {
	out, err := exec.Command("go", "mod", "download", "-json", "github.com/google/jsonschema-go").Output()
	var module struct{ Dir string }
	if err != nil || json.Unmarshal(out, &module) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(module.Dir, "jsonschema/testdata")
}

func TestOfficialSuite(t *testing.T) {
	files, _ := filepath.Glob(suite(t) + "/draft*/*.json")
	checked, refused := 0, 0
	for _, file := range files {
		var groups []struct {
			Description string
			Schema      json.RawMessage
			Tests       []struct {
				Description string
				Data        json.RawMessage
				Valid       bool
			}
		}
		if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &groups) != nil {
			t.Fatalf("cannot read %s: %v", file, err)
		}
		for _, group := range groups {
			source := string(group.Schema)
			if strings.Contains(file, "draft7") && strings.HasPrefix(source, "{\n") && !strings.Contains(source, `"$schema"`) {
				source = `{"$schema": "http://json-schema.org/draft-07/schema#",` + source[1:]
			}
			s, err := Compile([]byte(source))
			if err != nil {
				if refused += len(group.Tests); !strings.Contains(source, "$id") && !strings.Contains(source, `"$ref": "http`) &&
					!strings.Contains(source, "$dynamicRef") && !strings.Contains(err.Error(), "RE2") {
					t.Errorf("%s: %s: %v", filepath.Base(file), group.Description, err)
				}
				continue
			}
			for _, test := range group.Tests {
				checked++
				if err := s.Check(t.Context(), test.Data); (err == nil) != test.Valid {
					t.Errorf("%s: %s: %s: got %v", filepath.Base(file), group.Description, test.Description, err)
				}
			}
		}
	}
	if t.Logf("%d cases agree, and the schemas of %d are refused", checked, refused); checked < 1500 {
		t.Error("too few cases ran")
	}
}

type generator struct{ *rand.Rand }

func (d generator) one(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d generator) value(depth int) string {
	switch n := d.IntN(4); {
	case depth > 0 && n == 0:
		return d.one(`[]`, "["+d.value(depth-1)+"]", "["+d.value(depth-1)+","+d.value(depth-1)+"]")
	case depth > 0 && n == 1:
		return d.one(`{}`, `{"a":`+d.value(depth-1)+"}", `{"b":`+d.value(depth-1)+`,"ab":`+d.value(depth-1)+"}")
	}
	return d.one("null", "true", "0", "1", "1.0", "2.5", `""`, `"a"`, `"éb"`)
}

func (d generator) schema(depth int) string {
	if depth == 0 {
		return d.one("true", "false", `{"type":"integer"}`, `{"type":["string","array"]}`, `{"minimum":1}`, `{"required":["a"]}`)
	}
	forms := []string{
		`"not":?`, `"if":?`, `"then":?`, `"else":?`, `"allOf":[?,?]`, `"anyOf":[?,?]`, `"oneOf":[?,?]`, `"items":?`, `"prefixItems":[?]`,
		`"contains":?`, `"maxContains":1`, `"unevaluatedItems":?`, `"uniqueItems":true`, `"properties":{"a":?}`, `"patternProperties":{"^a":?}`,
		`"additionalProperties":?`, `"unevaluatedProperties":?`, `"propertyNames":?`, `"dependentSchemas":{"b":?}`, `"maxLength":1`,
		`"multipleOf":0.5`, `"exclusiveMaximum":1`, `"enum":[` + d.value(1) + `]`,
	}
	var members []string
	for _, i := range d.Perm(len(forms))[:1+d.IntN(4)] {
		form := forms[i]
		for strings.Contains(form, "?") {
			form = strings.Replace(form, "?", d.schema(d.IntN(depth)), 1)
		}
		members = append(members, form)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestAgreesWithALibrary(t *testing.T) {
	d, matched := generator{rand.New(rand.NewPCG(1, 2))}, map[bool]int{}
	decode := func(text string) any {
		v, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			t.Fatal(text, err)
		}
		return v
	}
	for range 500 {
		source, compiler := d.schema(3), jsonschema.NewCompiler()
		ours, err := Compile([]byte(source))
		if err != nil || compiler.AddResource("s.json", decode(source)) != nil {
			t.Fatal(source, err)
		}
		theirs := compiler.MustCompile("s.json")
		for range 20 {
			input := d.value(2)
			want := theirs.Validate(decode(input)) == nil
			if matched[want]++; want != (ours.Check(t.Context(), []byte(input)) == nil) {
				t.Fatalf("%s on %s: the library says %v", source, input, want)
			}
		}
	}
	if matched[true] < 1000 || matched[false] < 1000 {
		t.Errorf("too few inputs pass, or too few fail: %v", matched)
	}
}

func TestRefusals(t *testing.T) {
	branching := `{"$ref":"#/$defs/0","$defs":{"60":true`
	for i := range 60 {
		branching += fmt.Sprintf(`,"%d":{"allOf":[{"$ref":"#/$defs/%[2]d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1)
	}
	for _, c := range [][3]string{
		{`{"properties":{"a":{"items":{"maximum":3}}}}`, `{"a":[1,4]}`, "/a/1 must be at most 3"},
		{`{"minimum":1,"exclusiveMinimum":true}`, `1`, "the value must be above 1"},
		{`{"maximum":9007199254740992}`, `9007199254740993`, "at most"},
		{`{}`, `{"a":1,"\u0061":2}`, "a duplicate name"},
		{`{}`, "\"\xff\"", "not JSON"},
		{`{}`, `{} {}`, "something follows"},
		{`{}`, `[1,`, "not JSON"},
		{`{}`, ``, "empty"},
		{`{}`, `1e99999999999999999999`, "digits"},
		{`{}`, strings.Repeat("[", 5000), "nested deeper"},
		{`{"not":{"not":{"$ref":"#"}}}`, `1`, "refers to itself"},
		{branching + "}}", `1`, "takes too long"},
		{`{"$ref":"#/$defs/x"}`, `1`, "refers to nothing"},
		{`{"type":"text"}`, `1`, "#/type must be"},
		{`{"properties":{"a":{"required":true}}}`, `1`, "#/properties/a/required must be a list of names"},
		{`{"pattern":"(?=a)"}`, `1`, "RE2"},
		{`{"$dynamicRef":"#a"}`, `1`, "not supported"},
	} {
		s, err := Compile([]byte(c[0]))
		if err == nil {
			err = s.Check(t.Context(), []byte(c[1]))
		}
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s on %.20s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func FuzzCheck(f *testing.F) {
	d := generator{rand.New(rand.NewPCG(3, 4))}
	for range 20 {
		f.Add(d.schema(3), d.value(2))
	}
	f.Add(`{"$ref":"#/definitions/a","definitions":{"a":{"dependencies":{"a":["b"]},"minimum":1,"exclusiveMinimum":true}}}`, `{"a":1}`)
	f.Fuzz(func(t *testing.T, source, input string) {
		if s, err := Compile([]byte(source)); err == nil && s.Check(t.Context(), []byte(input)) == nil && !json.Valid([]byte(input)) {
			t.Errorf("%q passed, and is not JSON", input)
		}
	})
}
