package lang

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

// The decoder refuses what the schema lacks. This is the other direction: it reads all that the schema declares.
func TestTheDecoderReadsAllOfTheSchema(t *testing.T) {
	var write func(*langschema.Block) string
	write = func(block *langschema.Block) string {
		var body strings.Builder
		for _, a := range block.Attributes {
			fmt.Fprintf(&body, "%s = %s\n", a.Name, a.Example)
		}
		for _, inner := range block.Blocks {
			fmt.Fprintf(&body, "%s {\n%s}\n", inner.Heading(), write(inner))
		}
		return body.String()
	}
	// The examples together are no coherent policy, so the text is decoded and not merged.
	source := strings.NewReplacer(`default = "eu"`, `default = ["eu"]`, `schema = "./args.json"`, "").Replace(write(&langschema.File))
	l := newLoader("all.sbx", nil)
	doc := l.decode("all.sbx", "/all.sbx", []byte(source), varset.Set{})
	if err := l.err(); err != nil || len(doc.blocks) != 1 {
		t.Fatalf("%v\n%s", err, source)
	}
}

func TestTheSchemaHasEveryPresetAndTheQuotasDefaults(t *testing.T) {
	var names []string
	for _, preset := range langschema.Presets {
		names = append(names, preset.Text)
	}
	if slices.Sort(names); !slices.Equal(names, slices.Sorted(maps.Keys(presets()))) {
		t.Errorf("the schema has the presets %v", names)
	}
	for _, name := range policy.QuotaNames() {
		declared := langschema.File.Block("policy").Block("quota").Attribute(string(name))
		if want := new(policy.Policy).Quota(name).Text; declared == nil || strings.Trim(declared.Default, "`\"") != want {
			t.Errorf("quota.%s has the default %s, and is declared as %+v", name, want, declared)
		}
	}
}

func reference(block *langschema.Block) string {
	hasDefaults := slices.ContainsFunc(block.Attributes, func(a langschema.Attribute) bool { return a.Default != "" })
	text := block.Doc + "\n\n| attribute | meaning |\n| --- | --- |\n"
	if hasDefaults {
		text = block.Doc + "\n\n| attribute | meaning | default |\n| --- | --- | --- |\n"
	}
	for _, a := range block.Attributes {
		switch {
		case hasDefaults && a.Required:
			text += fmt.Sprintf("| `%s` | %s | required |\n", a.Name, a.Doc)
		case hasDefaults:
			text += fmt.Sprintf("| `%s` | %s | %s |\n", a.Name, a.Doc, cmp.Or(a.Default, "none"))
		case a.Required:
			text += fmt.Sprintf("| `%s` | required: %s |\n", a.Name, a.Doc)
		default:
			text += fmt.Sprintf("| `%s` | %s |\n", a.Name, a.Doc)
		}
	}
	return text
}

func wordTable(heading string, words []langschema.Word) string {
	text := heading + "\n| --- | --- |\n"
	for _, word := range words {
		text += fmt.Sprintf("| `%s` | %s |\n", word.Text, word.Doc)
	}
	return text
}

func TestTheManualsTablesAreCurrent(t *testing.T) {
	const path = "../docs/language.md"
	parts := map[string]string{
		"capabilities": wordTable("| capability | meaning |", langschema.File.Block("policy").Attribute("capabilities").Words),
		"presets":      wordTable("| preset | provides |", langschema.Presets),
	}
	var add func(...*langschema.Block)
	add = func(blocks ...*langschema.Block) {
		for _, block := range blocks {
			if len(block.Attributes) > 0 {
				parts[block.Name] = reference(block)
			}
			add(block.Blocks...)
		}
	}
	add(&langschema.File, &langschema.Dynamic)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	current := string(page)
	for name, part := range parts {
		marked := regexp.MustCompile(`(?s)<!-- schema: ` + name + ` -->\n.*?<!-- end -->`)
		if !marked.MatchString(current) {
			t.Errorf("the manual has no place for %s", name)
		}
		current = marked.ReplaceAllLiteralString(current, "<!-- schema: "+name+" -->\n"+part+"<!-- end -->")
	}
	if os.Getenv("SBXC_UPDATE_DOCS") != "" {
		err = os.WriteFile(path, []byte(current), 0o644)
	} else if current != string(page) {
		t.Error("docs/language.md differs from the schema; run make language-reference")
	}
	if err != nil {
		t.Fatal(err)
	}
}
