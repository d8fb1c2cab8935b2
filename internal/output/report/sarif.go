package report

import (
	"cmp"
	"io"
	"net/url"
	"path"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lint"
)

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver sarifDriver `json:"driver"`
	} `json:"tool"`
	ColumnKind string        `json:"columnKind"`
	Results    []sarifResult `json:"results"`
	Properties struct {
		Changes []string `json:"changes,omitempty"`
	} `json:"properties,omitzero"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Rules   []sarifRule `json:"rules"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID                   string    `json:"id"`
	ShortDescription     sarifText `json:"shortDescription"`
	FullDescription      sarifText `json:"fullDescription"`
	Help                 sarifText `json:"help"`
	DefaultConfiguration struct {
		Level string `json:"level"`
	} `json:"defaultConfiguration"`
	Properties struct {
		Tags     []string `json:"tags"`
		Severity string   `json:"security-severity,omitempty"`
	} `json:"properties"`
}

type sarifResult struct {
	RuleID    string          `json:"ruleId"`
	RuleIndex int             `json:"ruleIndex"`
	Level     string          `json:"level"`
	Message   sarifText       `json:"message"`
	Locations []sarifLocation `json:"locations"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine   int `json:"startLine"`
			StartColumn int `json:"startColumn"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// sarifRanks maps each severity to a SARIF level and a security score. GitHub treats a score above
// 9 as critical, 7 or more as high, and 4 or more as medium.
var sarifRanks = [...]struct{ level, score string }{
	lint.None: {"none", "0.0"},
	lint.Low:  {"note", "2.0"}, lint.Medium: {"warning", "5.5"}, lint.High: {"error", "8.0"}, lint.Critical: {"error", "9.5"},
}

func describeRule(rule lint.Rule) sarifRule {
	described := sarifRule{
		ID: rule.Name, ShortDescription: sarifText{rule.Summary}, FullDescription: sarifText{strings.TrimSpace(rule.Summary + " " + rule.Why)},
		Help: sarifText{cmp.Or(strings.TrimSpace(rule.Why+"\n\n"+rule.Fix), rule.Summary)},
	}
	described.DefaultConfiguration.Level = sarifRanks[rule.Severity].level
	described.Properties.Tags, described.Properties.Severity = []string{"security"}, sarifRanks[rule.Severity].score
	return described
}

// sarifLiteral escapes a message, in which brackets denote links and braces denote placeholders.
var sarifLiteral = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
})

func (r *Report) sarifLocations(file string, line, column int) []sarifLocation {
	if file == "" {
		return []sarifLocation{}
	}
	var at sarifLocation
	at.Physical.Artifact.URI = fileURI(r.inRepository(file))
	at.Physical.Region.StartLine, at.Physical.Region.StartColumn = line, r.column(file, line, column, utf16.RuneLen)
	return []sarifLocation{at}
}

// writeSARIF reports a load error as a result, because code scanning annotates a line only for those.
func (r *Report) writeSARIF(w io.Writer) error {
	run := sarifRun{ColumnKind: "utf16CodeUnits", Results: []sarifResult{}}
	driver := sarifDriver{Name: "sbxc", Version: r.Version}
	for _, rule := range r.Rules {
		driver.Rules = append(driver.Rules, describeRule(rule))
	}
	loadError := describeRule(loadErrorRule)
	loadError.DefaultConfiguration.Level, loadError.Properties.Tags, loadError.Properties.Severity = "error", []string{"correctness"}, ""
	driver.Rules = append(driver.Rules, loadError)
	run.Tool.Driver = driver
	for _, problem := range r.Errors {
		run.Results = append(run.Results, sarifResult{
			RuleID: loadError.ID, RuleIndex: len(r.Rules), Level: "error", Message: sarifText{sarifLiteral().Replace(plain.Lines(problem.Message))},
			Locations: r.sarifLocations(problem.File, problem.Line, problem.Column),
		})
	}
	for _, f := range r.findings {
		if f.Waived {
			continue
		}
		var gains []string
		for _, line := range gainLines(f) {
			gains = append(gains, line.whole())
		}
		run.Results = append(run.Results, sarifResult{
			RuleID: f.Rule, RuleIndex: r.ruleIndex(f), Level: sarifRanks[f.Severity].level,
			Message: sarifText{sarifLiteral().Replace(fullMessage(f, f.Message, gains))}, Locations: r.sarifLocations(f.File, f.Line, f.Column),
		})
	}
	run.Properties.Changes = r.changes()
	return encode(w, sarifLog{
		Schema:  "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		Version: "2.1.0", Runs: []sarifRun{run},
	})
}

func fileURI(file string) string {
	uri := url.URL{Path: file}
	if path.IsAbs(file) {
		uri.Scheme = "file"
	}
	return uri.String()
}
