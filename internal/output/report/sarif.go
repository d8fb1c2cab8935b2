package report

import (
	"io"
	"net/url"
	"path"
	"strings"
	"unicode/utf16"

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
		Severity string   `json:"security-severity"`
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
	lint.Low: {"note", "2.0"}, lint.Medium: {"warning", "5.5"}, lint.High: {"error", "8.0"}, lint.Critical: {"error", "9.5"},
}

func (r *Report) writeSARIF(w io.Writer) error {
	run := sarifRun{ColumnKind: "utf16CodeUnits", Results: []sarifResult{}}
	run.Tool.Driver = sarifDriver{Name: "sbxc", Version: r.Version}
	for _, rule := range r.Rules {
		described := sarifRule{
			ID: rule.Name, ShortDescription: sarifText{rule.Summary}, FullDescription: sarifText{rule.Summary + " " + rule.Why},
			Help: sarifText{rule.Why + "\n\n" + rule.Fix},
		}
		described.DefaultConfiguration.Level = sarifRanks[rule.Severity].level
		described.Properties.Tags, described.Properties.Severity = []string{"security"}, sarifRanks[rule.Severity].score
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, described)
	}
	// In a SARIF message, brackets denote links and braces denote placeholders.
	literal := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
	for _, f := range r.findings() {
		if f.Waived {
			continue
		}
		var at sarifLocation
		at.Physical.Artifact.URI = fileURI(r.inRepository(f.File))
		at.Physical.Region.StartLine, at.Physical.Region.StartColumn = f.Line, r.column(f, utf16.RuneLen)
		run.Results = append(run.Results, sarifResult{
			RuleID: f.Rule, RuleIndex: r.ruleIndex(f), Level: sarifRanks[f.Severity].level,
			Message: sarifText{literal.Replace(fullMessage(f))}, Locations: []sarifLocation{at},
		})
	}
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
