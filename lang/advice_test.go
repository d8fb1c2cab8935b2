package lang

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"regexp"
	"strings"
	"testing"
)

// advice is a mistake, and the way to apply what its error says.
type advice struct {
	source string
	// wrong is the text that the fix replaces, at its last occurrence.
	wrong string
	// pattern must match the error, and fix is a template of its groups.
	pattern, fix string
}

func (a advice) check(t *testing.T, others memory, name string) {
	t.Helper()
	files := maps.Clone(others)
	files[name] = a.source
	_, err := files.load()
	if err == nil {
		t.Fatalf("it loads:\n%s", a.source)
	}
	pattern := regexp.MustCompile("(?m)" + a.pattern)
	match, at := pattern.FindStringSubmatchIndex(err.Error()), strings.LastIndex(a.source, a.wrong)
	if match == nil || at < 0 {
		t.Fatalf("%s is not in the source, or %s is not in: %v", a.wrong, a.pattern, err)
	}
	files[name] = a.source[:at] + string(pattern.ExpandString(nil, a.fix, err.Error(), match)) + a.source[at+len(a.wrong):]
	if _, after := files.load(); after != nil {
		t.Errorf("%v\nleads to\n%s\nand then to\n%v", err, files[name], after)
	}
}

const (
	asIn       = `as in (.*)$`
	didYouMean = `did you mean (?:the \w+ )?"([^"]+)"`
	quoted     = `("[^"]*")`
)

func TestTheAdviceForAValueWorks(t *testing.T) {
	for attribute, values := range map[string][]string{
		"quota { memory = %s }":    {`512`, `0`, `-5`, `"1.2.3"`, `536870912`, `99999999999999999999`, `"512M"`, `"-5M"`, `"0g"`, `"1,5GiB"`, `"-1MiB"`, `"99999999TiB"`},
		"quota { disk_read = %s }": {`10`, `"10MB"`, `"10M/s"`, `"10m"`, `"-10MB"`, `"fast"`},
		"quota { timeout = %s }":   {`60`, `0`, `-1`, `"-1s"`, `"-1 day"`, `"1 week"`, `99999999999999`, `"9999999999 days"`},
		"quota { processes = %s }": {`-1`, `99999999999999999999`},
		"undo { keep = %s }":       {`7`, `"unlimited"`, `"-1d"`},
		"undo { size = %s }":       {`2`, `"unlimited"`, `"-1GiB"`},
		`pool "p" { wait = %s }`:   {`30`, `"-1 day"`, `"9999999999 days"`, `"unlimited"`},
		"paths { read = [%s] }":    {`".\src"`, `"~\data\new"`, `".\\src\lib"`},
		"input { reject = [%s] }":  {`"\d+"`, `"\\d+\.x"`},
	} {
		for _, value := range values {
			body := strings.Replace(attribute, "%s", value, 1)
			t.Run(body, func(t *testing.T) {
				advice{inPolicy(body)["a.sbx"], value, `(?:write|as in|such as) ` + quoted + `[^\n]*\z`, "$1"}.check(t, memory{}, "a.sbx")
			})
		}
	}
}

func TestTheAdviceInAPolicyWorks(t *testing.T) {
	const each = "dynamic \"pool\" {\nfor_each = [{ n = 1 }]\n"
	for _, a := range []advice{
		{`programs = "git"`, `programs = "git"`, `write (.*)$`, "$1"},
		{`programs = lower("GIT")`, `programs = lower("GIT")`, `write (.*)$`, "$1"},
		{`programs = null`, `programs = null`, `leave it out`, ""},
		{`programs = ["${HOME}/x"]`, "${HOME}/", `start the path with (.*)$`, "$1"},
		{`programs = ["${PWD}/x"]`, "${PWD}/", `start the path with (.*)$`, "$1"},
		{`description = "${name}"`, "${", `a literal \$\{ as (.*)$`, "$1"},
		{`description = lowr("A")`, "lowr", didYouMean, "$1"},
		{`isolation = "gvsior"`, "gvsior", didYouMean, "$1"},
		{`program = []`, "program", didYouMean, "$1"},
		{`path = { read = [] }`, `path = { read = [] }`, `write (paths \{) \.\.\. \}`, "$1 read = [] }"},
		{`paths = ["./"]`, `paths = ["./"]`, `write (paths \{) \.\.\. \}`, "$1 }"},
		{`pool = {}`, `pool = {}`, `write (pool "NAME" \{) \.\.\. \}`, "$1 }"},
		{`program {}`, `program {}`, `write (programs =) \.\.\.`, "$1 []"},
		{`paths "x" {}`, `paths "x" {`, `write (paths \{)`, "$1"},
		{`pool {}`, `pool {`, `as in (pool "NAME" \{)`, "$1"},
		{`egress "e" {}`, "{}", asIn, "{ $1 }"},
		{"egress \"e\" {\nhosts = [\"a.example\"]\nprotocol = \"tcp\"\n#\n}", "#", asIn, "$1"},
		{`waive "x" {}`, "{}", `as in (reason = .*)$`, "{ $1 }"},
		{`pool "p" { sandboxes = 0 }`, "sandboxes = 0", `leave it out`, ""},
		{`env { set = ["A=1"] }`, `set = ["A=1"]`, asIn, "$1"},
		{`labels = "data"`, `labels = "data"`, asIn, "$1"},
		{"paths {\u00a0read = [] }", "\u00a0", `replace it with a space`, " "},
		{"pa\u200bths {}", "\u200b", `remove it`, ""},
		{`extends = ["secrets"]`, "secrets", didYouMean, "$1"},
		{`extends = ["std/git.sbx"]`, "std/git.sbx", didYouMean, "$1"},
		{`extends = [{ policy = "std/git", vars = { a = 1 } }]`, ", vars = { a = 1 }", `leave vars out`, ""},
		{each + "#\ncontent {}\n}", "#", asIn, "$1"},
		{each + "labels = []\ncontent {}\n}", "labels = []", asIn, "$1"},
		{each + "iterator = \"i\"\nlabels = [1]\ncontent {}\n}", `iterator = "i"`, asIn, "$1"},
		{each + "labels = [1]\ncontent { sandboxes = pool.n }\n}", "pool.n", `write (.*)$`, "$1"},
		{each + "labels = [1]\nsandboxes = 1\n}", "sandboxes = 1", `needs a (content \{) \.\.\. \}`, "$1 sandboxes = 1 }"},
		{"dynamic \"undo\" {\n#\ncontent {}\n}", "#", asIn, "$1"},
		{"dynamic \"undo\" {\nfor_each = true\ncontent {}\n}", "for_each = true", `write (.*)$`, "$1"},
		{"dynamic \"undo\" {\nfor_each = [1]\nlabels = [1]\ncontent {}\n}", "labels = [1]", `leave labels out`, ""},
	} {
		t.Run(a.source, func(t *testing.T) {
			a.source = inPolicy(a.source)["a.sbx"]
			a.check(t, memory{}, "a.sbx")
		})
	}
}

func TestTheAdviceForAParentWorks(t *testing.T) {
	others := memory{
		"a.sbx":        `policy "root" { extends = ["./sub/child.sbx"] }`,
		"sub/two.sbx":  "policy \"a\" {}\npolicy \"b\" {}",
		"sub/none.sbx": `policy "none" {}`,
		"sub/vm.sbx":   `policy "vm" { isolation = "microvm" }`,
		"sub/wasm.sbx": `policy "wasm" { isolation = "wasm" }`,
	}
	cases := []advice{
		{`"./two.sbx"`, "./two.sbx", asIn, "$1"},
		{`{ policy = "./none.sbx", vars = { v = 1 } }`, ", vars = { v = 1 }", `leave vars out`, ""},
		{`"./vm.sbx", "./wasm.sbx"`, `, "./wasm.sbx"`, `extend only one`, ""},
	}
	for i, kind := range []string{"any", "string", "number", "bool", "set(number)", "map(list(bool))", "tuple([string, number])", "object({ a = string, b = list(string) })"} {
		name := string(rune('a'+i)) + ".sbx"
		others["sub/"+name] = "variable \"v\" { type = " + kind + " }\npolicy \"t\" {}"
		cases = append(cases, advice{`"./` + name + `"`, `"./` + name + `"`, asIn, "$1"})
	}
	for _, a := range cases {
		t.Run(a.source, func(t *testing.T) {
			a.source = `policy "child" { extends = [` + a.source + "] }"
			a.check(t, others, "sub/child.sbx")
		})
	}
}

func TestTheAdviceForAVariableWorks(t *testing.T) {
	for _, c := range [][2]string{{"type = list(number)", "1,2"}, {"type = map(string)", "a=b"}, {`default = { a = "b" }`, "a=b"}, {"default = 1", "one"}, {"type = set(string)", ""}} {
		opts := Options{Source: text("variable \"v\" { " + c[0] + " }\npolicy \"p\" {}"), Vars: map[string]string{"v": c[1]}}
		if c[1] == "" {
			clear(opts.Vars)
		}
		_, err := Load("/policies/a.sbx", opts)
		if err == nil {
			t.Fatalf("%q loads", c)
		}
		_, value, _ := strings.Cut(err.Error(), "'v=")
		opts.Vars["v"] = strings.TrimSuffix(value, "'")
		if _, after := Load("/policies/a.sbx", opts); after != nil {
			t.Errorf("%v\nleads to\n%v", err, after)
		}
	}
	// A boundary is loaded without variables.
	if _, err := text("variable \"v\" {}\npolicy \"p\" {}").load(); err == nil || !strings.HasSuffix(err.Error(), "give it a default") {
		t.Errorf("got %v", err)
	}
}

func TestAnArchiveIsNotAnEncodingProblem(t *testing.T) {
	const content = "policy \"p\" {}\n"
	var asTar, asGzip, asZip bytes.Buffer
	tarWriter, gzipWriter, zipWriter := tar.NewWriter(&asTar), gzip.NewWriter(&asGzip), zip.NewWriter(&asZip)
	_ = tarWriter.WriteHeader(&tar.Header{Name: "a", Size: int64(len(content))})
	inZip, _ := zipWriter.Create("a")
	_, _ = io.WriteString(io.MultiWriter(tarWriter, gzipWriter, inZip), content)
	_, _, _ = tarWriter.Close(), gzipWriter.Close(), zipWriter.Close()
	for _, source := range []string{asTar.String(), asGzip.String(), asZip.String(), "\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00", "\x28\xb5\x2f\xfd\x04\x58\x71"} {
		_, err := text(source).load()
		if wantError(t, err, "if it is an archive, extract it"); err != nil && strings.Contains(err.Error(), "UTF") {
			t.Errorf("%.20q: %v", source, err)
		}
	}
}
