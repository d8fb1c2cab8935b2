package report_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/creack/pty"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	markdownhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// load reads a policy as if from a file of the given name.
func load(t testing.TB, name, text string) (lint.Subject, map[string][]byte) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.sbx")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return lint.Subject{Policy: file.Policies[0], File: name}, map[string][]byte{filepath.Join(filepath.Dir(name), "p.sbx"): []byte(text)}
}

func reportOn(subject lint.Subject, sources map[string][]byte) *report.Report {
	outcome := &gate.Outcome{Rules: lint.Rules(), Sources: sources, Threshold: lint.High}
	result := gate.Result{Result: lint.Check([]lint.Subject{subject}, lint.Options{})[0]}
	for _, f := range result.Result.Findings {
		result.Findings = append(result.Findings, gate.Finding{Finding: f})
	}
	outcome.Results = []gate.Result{result}
	return &report.Report{Outcome: outcome, Version: "devel", Dir: "/repo"}
}

func careless(t testing.TB) *report.Report { return fixture(t, "careless.sbx") }

func fixture(t testing.TB, name string) *report.Report {
	t.Helper()
	file, err := lang.Load("../../../testdata/policies/"+name, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return reportOn(lint.Subject{Policy: file.Policies[0], File: name}, file.Sources)
}

func render(t *testing.T, r *report.Report, format report.Format) string {
	t.Helper()
	var b strings.Builder
	if err := r.Render(&b, format); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

const attack = "<img src=x onerror=alert(1)>\"'%0A%s\n::error::x\r##[group]\x1b[2J\u009b\u202e```|[a](b) @all www.example.com</td>"

// hostile returns a report with the attack string in every value that a policy or a command line supplies.
func hostile(t *testing.T) *report.Report {
	t.Helper()
	subject, sources := load(t, "a b%,:#?<i>\n/p.sbx", "policy \"p\" { # <script>alert(1)</script>\x1b[2J\n}\n")
	p, at := subject.Policy, subject.Policy.Origin
	subject.Base = &lint.Base{Policy: &policy.Policy{Paths: []policy.PathRule{{Kind: policy.PathRead, Path: "./lost" + attack}}}}
	p.Name, p.Description = attack, attack
	p.Paths = []policy.PathRule{{Kind: policy.PathWrite, Path: "~/.ssh/" + attack, Origin: at}, {Kind: policy.PathRead, Path: "./<b>`x`_y_", Origin: at}}
	p.Egress = []policy.Egress{{
		Name: attack, Protocol: policy.HTTP, Ports: []policy.PortRange{{First: 80, Last: 80}}, Origin: at,
		Hosts: []policy.HostRule{{Pattern: "*", Origin: at}},
	}}
	p.Variables = []policy.Variable{{Name: "v", Value: attack}}
	p.Waivers = []policy.Waiver{{Rule: "plaintext-egress", Reason: attack, Origin: at}, {Rule: attack, Reason: "x", Origin: at}}
	r := reportOn(subject, sources)
	r.Base, r.Boundary = attack, attack
	return r
}

func TestNoFormatContainsAControlCharacter(t *testing.T) { checkNoControlCharacter(t, hostile(t)) }

func checkNoControlCharacter(t *testing.T, r *report.Report) {
	t.Helper()
	for _, format := range report.Formats() {
		text := render(t, r, report.Format(format))
		if i := strings.IndexFunc(text, func(c rune) bool { return c != '\n' && !unicode.IsGraphic(c) }); i >= 0 {
			t.Errorf("%s contains %q", format, text[i:min(len(text), i+20)])
		}
		if !strings.Contains(text, "onerror") || strings.Contains(text, "%!") || strings.Contains(text, "\n::error::x") {
			t.Errorf("%s does not show the text as it is:\n%s", format, text)
		}
	}
}

const (
	commentTags    = "h2 h3 p ul li strong code pre details summary table thead tbody tr th td"
	pageTags       = commentTags + " meta title style header nav a main footer article section div figure figcaption h1 h4 dl dt dd b i small span svg path"
	pageAttributes = "lang charset name content http-equiv class id href title open aria-label aria-hidden viewBox height preserveAspectRatio d"
)

// elements fails on any element or attribute outside the lists, and returns the page's text.
func elements(t *testing.T, page, tags, attributes string) string {
	t.Helper()
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			text.WriteString(node.Data)
		} else if node.Type == html.ElementNode && !strings.Contains(" html head body "+tags+" ", " "+node.Data+" ") {
			t.Errorf("the page has a <%s>", node.Data)
		}
		for _, attribute := range node.Attr {
			if !strings.Contains(" "+attributes+" ", " "+attribute.Key+" ") {
				t.Errorf("<%s> has the attribute %s", node.Data, attribute.Key)
			}
		}
	}
	return text.String()
}

func TestMarkupStaysTextInHTML(t *testing.T) {
	// A second policy adds the summary.
	r := hostile(t)
	r.Results = append(r.Results, r.Results[0])
	page := render(t, r, report.HTML)
	if strings.ContainsAny(page, "\r\x1b\u009b\u202e") || strings.Contains(page, "ZgotmplZ") {
		t.Errorf("the page has a control character, or a value that html/template rejected:\n%s", page)
	}
	text := elements(t, page, pageTags, pageAttributes)
	for _, want := range []string{`<img src=x onerror=alert(1)>"'%0A%s\n`, "./<b>`x`_y_", "<script>alert(1)</script>", "a b%,:#?<i>"} {
		if !strings.Contains(text, want) {
			t.Errorf("the page does not show %s", want)
		}
	}
}

func markdownToHTML(t *testing.T, markdown string) string {
	t.Helper()
	var page strings.Builder
	github := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(markdownhtml.WithUnsafe()))
	if err := github.Convert([]byte(markdown), &page); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestMarkupStaysTextInMarkdown(t *testing.T) {
	page := markdownToHTML(t, render(t, hostile(t), report.Markdown))
	text := elements(t, page, commentTags, "class")
	for _, want := range []string{`<img src=x onerror=alert(1)>"'%0A%s\n`, "the workload can now read ./<b>`x`_y_", "@\u200ball"} {
		if !strings.Contains(text, want) {
			t.Errorf("the comment does not show %s:\n%s", want, text)
		}
	}
}

// visibleText returns what a reader sees of a report, with runs of spaces collapsed.
func visibleText(t *testing.T, r *report.Report, format report.Format) string {
	t.Helper()
	text := render(t, r, format)
	if format == report.Markdown {
		text = markdownToHTML(t, text)
	}
	if format != report.Text {
		text = html.UnescapeString(regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`).ReplaceAllString(text, " "))
	}
	return strings.Join(strings.Fields(text), " ")
}

func TestGuardedStatementReadsAsADenial(t *testing.T) {
	const footnote = "* Files that exist at launch are masked"
	guarded := reportOn(load(t, "p.sbx", `policy "p" {
  extends      = ["std/secrets"]
  capabilities = ["file_read"]
  paths { read = ["./"] }
}`))
	empty := reportOn(load(t, "p.sbx", `policy "p" {}`))
	for _, format := range []report.Format{report.Text, report.Markdown, report.HTML} {
		text := visibleText(t, guarded, format)
		if !strings.Contains(text, "denied* read .env files") || strings.Count(text, footnote) != 1 || strings.Contains(text, "guarded") {
			t.Errorf("%s: want denied* and one footnote, got %s", format, text)
		}
		if text := visibleText(t, empty, format); strings.Contains(text, "denied*") || strings.Contains(text, footnote) {
			t.Errorf("%s: want no denied* and no footnote, got %s", format, text)
		}
	}
}

func TestCleanPolicySaysNoFindings(t *testing.T) {
	clean := reportOn(load(t, "p.sbx", `policy "p" {}`))
	for format, want := range map[report.Format]string{
		report.Text: "p (p.sbx) no findings", report.Markdown: "p in p.sbx , no findings", report.HTML: "p no findings p.sbx",
	} {
		if text := visibleText(t, clean, format); !strings.Contains(text, want) || strings.Contains(text, "grade") {
			t.Errorf("%s: want %q, got %s", format, want, text)
		}
	}
	if text := render(t, clean, report.JSON); !strings.Contains(text, `"grade": "none"`) {
		t.Errorf("the JSON grade has changed: %s", text)
	}
}

func TestMarkdownFitsInAComment(t *testing.T) {
	r := careless(t)
	for range 200 {
		r.Results = append(r.Results, r.Results[0])
	}
	if text := render(t, r, report.Markdown); len(text) > 65536 || !strings.Contains(text, "do not fit in a comment") {
		t.Errorf("%d bytes, ending %q", len(text), text[len(text)-100:])
	}
}

func TestAnnotationsAreOneLineEachAndWorstFirst(t *testing.T) {
	r := hostile(t)
	lines := strings.Split(strings.TrimSpace(render(t, r, report.GitHub)), "\n")
	if len(lines) != len(r.Results[0].Findings)+1 {
		t.Fatalf("%d lines for %d findings", len(lines), len(r.Results[0].Findings))
	}
	if want := `::error file=a b%25%2C%3A#?<i>\n/p.sbx,line=1,col=1,title=secret-exfiltration (critical)::`; !strings.HasPrefix(lines[0], want) {
		t.Errorf("got %s", lines[0])
	}
	if !strings.Contains(lines[0], "%250A%25s") || strings.Contains(strings.Join(lines, ""), "##[") {
		t.Errorf("not escaped: %s", lines[0])
	}
}

func TestJSONHasTheDocumentedKeys(t *testing.T) {
	var got struct {
		Version  int
		Policies []struct {
			Name, File, Grade    string
			Can, Guarded, Cannot []struct{ Area, Text, Witness string }
		}
		Findings []struct {
			Rule, Severity, Policy, Message, Witness, Fix, File string
			Waived                                              *bool
			Line, Column                                        int
		}
	}
	if err := json.Unmarshal([]byte(render(t, careless(t), report.JSON)), &got); err != nil {
		t.Fatal(err)
	}
	p, f := got.Policies[0], got.Findings[0]
	if got.Version != 1 || p.Grade != "critical" || p.Cannot == nil || p.Guarded == nil || p.Can[0].Area != "files" || p.Can[0].Witness != "write ./example" {
		t.Errorf("got %+v", p)
	}
	if f.Severity != "critical" || f.Witness != "read ~/.ssh/id_ed25519" || f.Waived == nil || f.File != "careless.sbx" || f.Line != 6 || f.Column != 14 {
		t.Errorf("got %+v", f)
	}
	if err := json.Unmarshal([]byte(render(t, hostile(t), report.JSON)), &got); err != nil || got.Policies[0].Name != attack {
		t.Errorf("the name reads back as %q: %v", got.Policies[0].Name, err)
	}
}

func TestNoFormatRepeatsACredential(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1B2", 9)
	subject, sources := load(t, "p.sbx", `variable "token" { default = "`+token+`" }
policy "p" {
  capabilities = ["full_network", "file_read"]
  env { set = { A = var.token, DB_PASSWORD = "a1B2a1B2\"a1B2" } }
  egress "e" { hosts = ["*"] }
  secret "S" {
    command = ["login", "--key=${var.token}"]
    egress  = ["e"]
  }
}`)
	subject.Base, subject.Boundary = &lint.Base{}, &policy.Policy{}
	for _, format := range report.Formats() {
		text := render(t, reportOn(subject, sources), report.Format(format))
		if i := strings.Index(text, "a1B2"); i >= 0 || !strings.Contains(text, "inline-secret") {
			t.Errorf("%s: %s", format, text[max(i-200, 0):i+20])
		}
	}
}

func TestTerminalGetsColourAndWrapping(t *testing.T) {
	r := careless(t)
	r.Terminal = report.Terminal{Width: 80}
	for line := range strings.Lines(render(t, r, report.Text)) {
		if len(line) > 81 || strings.Contains(line, "\x1b") {
			t.Errorf("got %q", line)
		}
	}
	if r.Terminal.Colour = true; !strings.Contains(render(t, r, report.Text), "\x1b[1;31mcritical\x1b[0m") {
		t.Error("no colour")
	}
}

func TestColourOnlyOnATerminal(t *testing.T) {
	master, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	if !report.TerminalOf(terminal).Colour || report.TerminalOf(io.Discard).Colour {
		t.Error("colour does not follow the terminal")
	}
	if t.Setenv("NO_COLOR", "1"); report.TerminalOf(terminal).Colour {
		t.Error("colour under NO_COLOR")
	}
}

func TestWriteErrorIsReported(t *testing.T) {
	_, closed := io.Pipe()
	closed.Close()
	for _, format := range report.Formats() {
		if err := careless(t).Render(closed, report.Format(format)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: %v", format, err)
		}
	}
}
