package lsp

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

type object = map[string]any

type diagnostic struct {
	Range         protocol.Range
	Severity      int
	Code, Message string
}

// editor is a client with a directory of files.
type editor struct {
	t         testing.TB
	dir       string
	conn      jsonrpc2.Conn
	encoding  protocol.PositionEncodingKind
	published chan published
	texts     map[string]string
	version   int
}

type published struct {
	URI         uri.URI
	Version     int
	Diagnostics []diagnostic
}

func connect(t testing.TB, encodings ...string) *editor {
	ours, theirs := net.Pipe()
	e := &editor{t: t, dir: t.TempDir(), conn: jsonrpc2.NewConn(jsonrpc2.NewStream(ours)), published: make(chan published, 10_000), texts: map[string]string{}}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	served := make(chan error)
	go func() { served <- Serve(context.Background(), Config{}, theirs) }()
	e.conn.Go(context.Background(), func(_ context.Context, r *jsonrpc2.Request) (any, error) {
		var p published
		err := json.Unmarshal(r.Params(), &p)
		e.published <- p
		return nil, err
	})
	t.Cleanup(func() {
		e.call("shutdown", nil, nil)
		e.notify("exit", nil)
		lab.Check(t, <-served)
		ours.Close()
	})
	var result struct {
		Capabilities struct{ PositionEncoding protocol.PositionEncodingKind }
	}
	e.call("initialize", object{"capabilities": object{"general": object{"positionEncodings": encodings}}}, &result)
	e.notify("initialized", object{})
	e.notify("textDocument/didOpen", object{"textDocument": "malformed"})
	e.encoding = result.Capabilities.PositionEncoding
	return e
}

func raw(value any) jsonrpc2.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func (e *editor) call(method string, params object, result any) {
	e.t.Helper()
	var answer jsonrpc2.RawMessage
	_, err := e.conn.Call(context.Background(), method, raw(params), &answer)
	if lab.Check(e.t, err); result != nil && len(answer) > 0 {
		lab.Check(e.t, json.Unmarshal(answer, result))
	}
}

func (e *editor) notify(method string, params object) {
	lab.Check(e.t, e.conn.Notify(context.Background(), method, raw(params)))
}

func (e *editor) uri(name string) uri.URI { return uri.File(filepath.Join(e.dir, name)) }

func (e *editor) save(name, text string) {
	lab.Check(e.t, os.WriteFile(filepath.Join(e.dir, name), []byte(text), 0o644))
}

// write opens or changes a file without saving it, and returns its diagnostics.
func (e *editor) write(name, text string) []diagnostic {
	e.version++
	if _, isOpen := e.texts[name]; isOpen {
		e.notify("textDocument/didChange", object{"textDocument": object{"uri": e.uri(name), "version": e.version}, "contentChanges": []object{{"text": text}}})
	} else {
		e.notify("textDocument/didOpen", object{"textDocument": object{"uri": e.uri(name), "version": e.version, "languageId": "sbx", "text": text}})
	}
	e.texts[name] = text
	return e.await(func(p published) bool { return p.Version == e.version })
}

func (e *editor) await(wanted func(published) bool) []diagnostic {
	for timeout := time.After(time.Minute); ; {
		select {
		case p := <-e.published:
			if wanted(p) {
				return p.Diagnostics
			}
		case <-timeout:
			e.t.Fatal("the diagnostics have not come")
		}
	}
}

// ask writes a text in which | marks the cursor, and makes a request there.
func (e *editor) ask(method, marked string, result any) {
	before, after, _ := strings.Cut(marked, "|")
	e.write("p.sbx", before+after)
	at := newDocument("", 0, before, e.encoding)
	position := at.position(len(at.text))
	e.call("textDocument/"+method, object{
		"textDocument": object{"uri": e.uri("p.sbx")}, "position": position, "range": protocol.Range{Start: position, End: position},
		"context": object{"diagnostics": []any{}}, "options": object{"tabSize": 2, "insertSpaces": true},
	}, result)
}

func (e *editor) applied(edits []protocol.TextEdit) string {
	d := newDocument("", 0, e.texts["p.sbx"], e.encoding)
	return string(d.text[:d.offset(edits[0].Range.Start)]) + edits[0].NewText + string(d.text[d.offset(edits[0].Range.End):])
}

func codes(diagnostics []diagnostic) (all []string) {
	for _, d := range diagnostics {
		all = append(all, fmt.Sprintf("%d:%s", d.Range.Start.Line, d.Code))
	}
	return all
}

func TestPositionsAreInTheNegotiatedEncoding(t *testing.T) {
	// Before the word, the line has 20 ASCII characters, one of four bytes, and an e with a combining accent of two.
	const text = "policy \"p\" {\r\n  /*😀e\u0301*/ isolation = \"nothing\"\r\n}\r\n"
	for _, c := range []struct {
		offered []string
		want    string
		start   uint32
	}{{nil, "utf-16", 23}, {[]string{"ebcdic", "utf-8", "utf-16"}, "utf-8", 26}, {[]string{"utf-32"}, "utf-32", 22}} {
		e := connect(t, c.offered...)
		got := e.write("p.sbx", text)
		if want := (protocol.Range{Start: protocol.Position{Line: 1, Character: c.start}, End: protocol.Position{Line: 1, Character: c.start + 9}}); string(e.encoding) != c.want || len(got) != 1 || got[0].Range != want {
			t.Errorf("in %s the diagnostics are %+v, want %v", e.encoding, got, want)
		}
		var hover struct{ Range protocol.Range }
		e.call("textDocument/hover", object{"textDocument": object{"uri": e.uri("p.sbx")}, "position": object{"line": 1, "character": c.start - 4}}, &hover)
		if hover.Range.Start.Character != c.start-12 {
			t.Errorf("in %s the hover is at %v", e.encoding, hover.Range)
		}
	}
}

func TestFindingsLastWhileTheFileDoesNotParse(t *testing.T) {
	const start, rest = "policy \"p\" {\n", "  capabilities = [\"file_read\"]\n  paths { read = [\"~/.ssh\"] }\n"
	e := connect(t)
	for _, step := range []struct {
		name, text string
		want       []string
	}{
		{"p.sbx", start + rest + "}\n", []string{"2:secret-read"}},
		{"p.sbx", start + "  quota\n" + rest + "}\n", []string{"1:", "3:secret-read"}},
		{"p.sbx", start + "}\n", nil},
		{"never-loaded.sbx", start + "  quota\n" + rest + "}\n", []string{"1:", "3:secret-read"}},
		{"unclosed.sbx", start + rest, []string{"0:", "2:secret-read"}},
	} {
		if got := codes(e.write(step.name, step.text)); !slices.Equal(got, step.want) {
			t.Errorf("%q has %v, want %v", step.text, got, step.want)
		}
	}
}

func TestAChildFollowsItsParentAndTheConfiguration(t *testing.T) {
	e := connect(t)
	e.save(".sbxc.hcl", `fail_on = "critical"`)
	e.save("base.sbx", "policy \"base\" {\n  capabilities = [\"file_read\"]\n  paths { read = [\"~/.ssh\"] }\n}\n")
	got := e.write("p.sbx", "policy \"p\" {\n\n  extends = [\"./base.sbx\"]\n}\n")
	if len(got) != 1 || got[0].Code != "secret-read" || got[0].Range.Start.Line != 2 || got[0].Severity != int(protocol.DiagnosticSeverityWarning) {
		t.Errorf("the child has %+v", got)
	}
	isChild := func(p published) bool { return p.URI == e.uri("p.sbx") }
	e.write("base.sbx", `policy "base" { nonsense = 1 }`)
	if got = e.await(isChild); len(got) == 0 || !strings.HasPrefix(got[0].Message, "base.sbx:1: ") || got[0].Range.Start.Line != 2 {
		t.Errorf("with an unsaved error in its parent, the child has %+v", got)
	}
	e.notify("textDocument/didClose", object{"textDocument": object{"uri": e.uri("base.sbx")}})
	if got = e.await(isChild); !slices.Equal(codes(got), []string{"2:secret-read"}) {
		t.Errorf("once the parent is closed, the child has %+v", got)
	}
}

func TestCompletion(t *testing.T) {
	e := connect(t)
	e.save("base.sbx", "")
	for _, c := range [][3]string{
		{"|", "policy variable locals", "paths"},
		{"policy \"p\" {\n  system = true\n  pa|", "paths egress capabilities", "system policy"},
		{"policy \"p\" {\n  paths {\n    |\n    read = []\n  }\n}", "write deny", "read hosts"},
		{"policy \"p\" {\n  programs = [\"a\",\n  quota {\n    |\n  }\n}", "memory", "paths"},
		{"policy \"p\" {\n  capabilities = [\"file_read\", \"net|\n  paths {}\n}", "network_read full_file", "paths"},
		{"policy \"p\" {\n  extends = [\"|\"]\n}\npolicy \"other\" {}", "std/secrets ./base.sbx other", "p ./p.sbx"},
		{"policy \"p\" {\n  egress \"api\" { protocol = | }\n}", "postgres concat", "hosts"},
		{"policy \"p\" {\n  egress \"api\" {}\n  secret \"K\" { egress = [\"|\"] }\n}", "api", "p"},
		{"policy \"p\" {\n  syscalls { allow = [\"@|\"] }\n}", "@debug ptrace", ""},
		{"policy \"p\" {\n  waive \"|\" {}\n}", "secret-read", "paths"},
		{"policy \"p\" {\n  dynamic \"egress\" {\n    content {\n      |\n    }\n  }\n}", "hosts", "for_each"},
		{"variable \"a\" {}\nlocals { b = 1 }\npolicy \"p\" { description = \"${var.|}\" }", "var.a", "local.b upper"},
		{"locals {\n  b = 1\n}\npolicy \"p\" { description = lo| }", "local.b lower", ""},
		{"policy \"p\" {\n  # a |comment\n}", "", "paths"},
	} {
		var list struct{ Items []struct{ Label string } }
		e.ask("completion", c[0], &list)
		for i, labels := range c[1:] {
			for label := range strings.FieldsSeq(labels) {
				if has := slices.ContainsFunc(list.Items, func(item struct{ Label string }) bool { return item.Label == label }); has != (i == 0) {
					t.Errorf("in %q, offering %s is %t", c[0], label, has)
				}
			}
		}
	}
}

func TestHover(t *testing.T) {
	const text = `variable "host" { default = "api.example.com" }
policy "p" {
  extends      = ["std/secrets"]
  capabilities = ["file_read", "file_write", "network_read"]
  paths { write = ["./", "./<b>` + "```" + `"] }
  egress "api" { hosts = [var.host] }
  quota { memory = "1GiB" }
}`
	e := connect(t)
	for word, want := range map[string][]string{
		"memory":        {"scratch included", "512MiB"},
		"egress":        {"connect to some hosts"},
		"file_write":    {"permits `paths.write`"},
		"std/secrets":   {"credential stores", `paths.deny "~/.ssh`},
		`"./", `:        {"allow write ./FILE", "deny  delete ./FILE: capabilities lacks file_delete", "inside it, deny:", "can be read and changed"},
		"./<b>":         {"````text"},
		"ar.host]":      {`var.host = "api.example.com"`, "allow GET https://api.example.com/", "deny  POST https://api.example.com/"},
		`"api" { hosts`: {"connect to some hosts"},
	} {
		var hover struct{ Contents struct{ Value string } }
		at := strings.Index(text, word) + 1
		e.ask("hover", text[:at]+"|"+text[at:], &hover)
		for _, part := range want {
			if !strings.Contains(hover.Contents.Value, part) {
				t.Errorf("the hover of %s lacks %q:\n%s", word, part, hover.Contents.Value)
			}
		}
	}
}

func TestDefinition(t *testing.T) {
	e := connect(t)
	e.save("base.sbx", "policy \"a\" {}\n\npolicy \"b\" {\n  capabilities = [\"network_read\"]\n  egress \"api\" { hosts = [\"a.example.com\"] }\n}\n")
	for text, want := range map[string]string{
		"policy \"p\" {\n  extends = [\"./ba|se.sbx:b\"]\n  broken":                                            "base.sbx:2",
		"policy \"p\" { extends = [{ policy = \"ot|her\", vars = {} }] }\npolicy \"other\" {}":                 "p.sbx:1",
		"policy \"p\" { extends = [\"std/g|o\"] }":                                                             "go.hcl:0",
		"\nvariable \"v\" {}\npolicy \"p\" { description = var.|v }":                                           "p.sbx:1",
		"locals {\n  a = 1\n  b = 2\n}\npolicy \"p\" { description = \"${local.b|}\" }":                        "p.sbx:2",
		"policy \"p\" {\nextends = [\"./base.sbx:b\"]\nsecret \"K\" {\nenv = \"K\"\negress = [\"a|pi\"]\n}\n}": "base.sbx:4",
	} {
		var location struct {
			URI   uri.URI
			Range protocol.Range
		}
		e.ask("definition", text, &location)
		if got := fmt.Sprintf("%s:%d", filepath.Base(location.URI.FsPath()), location.Range.Start.Line); got != want {
			t.Errorf("%q leads to %s, want %s", text, got, want)
		}
	}
}

func TestCodeActionsAndFormatting(t *testing.T) {
	e := connect(t)
	const reading = "policy \"p\" {\n  capabilities = [\"file_read\", \"cache_access\"]\n  paths { read = [|\"./\"] }\n}\n"
	for _, c := range [][3]string{
		{reading, `Add "std/secrets" to extends`, `extends      = ["std/secrets"]`},
		{reading, "Waive secret-read", `waive "secret-read" {`},
		{reading, "Apply every fix", `capabilities = ["file_read"]`},
		{"policy \"p\" {\n  |pahts {}\n}\n", `Change to "paths"`, "  paths {}"},
		{"policy \"p\" { capabilities = [|\"file_raed\"] }\n", `Change to "file_read"`, `["file_read"]`},
		{"policy \"p\" {\n  paths { read = [|\"./a\"] }\n}\n", `Add "file_read" to capabilities`, `capabilities = ["file_read"]`},
	} {
		var actions []struct {
			Title string
			Edit  struct {
				Changes map[uri.URI][]protocol.TextEdit
			}
		}
		e.ask("codeAction", c[0], &actions)
		got := "no such action"
		for _, action := range actions {
			if strings.HasPrefix(action.Title, c[1]) {
				got = e.applied(action.Edit.Changes[e.uri("p.sbx")])
			}
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%s gives %s, among %+v", c[1], got, actions)
		}
	}
	var edits []protocol.TextEdit
	if e.ask("formatting", "# é\r\npolicy \"p\" {\r\nsystem=true\r\n}|", &edits); len(edits) != 1 || edits[0].NewText != "  system = true\r\n}\r\n" || edits[0].Range.Start.Line != 2 {
		t.Errorf("formatting gives %+v", edits)
	}
}

// A panic would end the connection, and fail the call.
func TestEveryRequestSurvivesDamagedText(t *testing.T) {
	examples, _ := filepath.Glob("../../examples/*.sbx")
	e, random := connect(t), rand.New(rand.NewPCG(1, 1))
	for range 150 {
		content, err := os.ReadFile(examples[random.IntN(len(examples))])
		lab.Check(t, err)
		text := strings.ReplaceAll(string(content), "|", "")
		at := random.IntN(len(text))
		damage := []string{"", "\"", "{", "}", "[", "${", "<<X\n", "/*", "\r", "😀", "\x00", "=", "var."}[random.IntN(13)]
		text = text[:at] + damage + "|" + text[at+random.IntN(min(len(text)-at, []int{1, 20, 2000}[random.IntN(3)])):]
		for _, method := range []string{"completion", "hover", "definition", "codeAction", "formatting"} {
			e.ask(method, strings.ToValidUTF8(text, ""), nil)
		}
	}
}

// BenchmarkDiagnostics times one keystroke in a policy of 500 lines, from the change to its diagnostics.
func BenchmarkDiagnostics(b *testing.B) {
	var text strings.Builder
	text.WriteString("policy \"p\" {\n  extends = [\"std/secrets\", \"std/repo\", \"std/git\", \"std/node\"]\n  capabilities = [\"full_file\", \"full_network\", \"spawn_process\"]\n")
	text.WriteString("  paths {\n    write = [\"./\"]\n    read = [\n")
	for i := range 241 {
		fmt.Fprintf(&text, "      \"/srv/data/%d\",\n", i)
	}
	text.WriteString("    ]\n  }\n")
	for i := range 50 {
		fmt.Fprintf(&text, "  egress \"e%d\" {\n    hosts = [\"h%[1]d.example.com\"]\n    methods = [\"GET\", \"POST\"]\n    paths = [\"/v1/**\"]\n  }\n", i)
	}
	e := connect(b)
	for b.Loop() {
		if got := e.write("p.sbx", fmt.Sprintf("%s} # %d\n", &text, e.version)); len(got) == 0 || got[0].Code == "" {
			b.Fatalf("the diagnostics are %+v", got)
		}
	}
}
