package report

import (
	"cmp"
	_ "embed"
	"errors"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// pageTemplate is parsed on first use, so that other commands do not pay for it at start-up.
var pageTemplate = sync.OnceValue(func() *template.Template {
	funcs := template.FuncMap{"line": plain.Line, "lines": plain.Lines, "position": position}
	return template.Must(template.New("page").Funcs(funcs).Parse(pageSource))
})

// pageView is the data for page.html.
type pageView struct {
	Style                     template.CSS
	Verdict, Summary          string
	Boundary, Config, Version string
	Errors                    []gate.LoadError
	Changes                   []string
	Shared                    []findingView
	IsSummary                 bool
	Rules                     []ruleView
	// Policies is sorted by grade, the worst first.
	Policies []policyView
	// Articles holds the rendered policies.
	Articles []template.HTML
}

// foldedText is a text that opens to show its lists in full. Whole is empty if Short is all of it.
type foldedText struct{ Short, Whole string }

func foldedOf(whole, short string) foldedText {
	if whole == short {
		return foldedText{Short: short}
	}
	return foldedText{short, whole}
}

func (s *subject) folded(text string) foldedText { return foldedOf(text, s.fold(text)) }

type policyView struct {
	*subject
	Owner, GradeName, GradeLabel, WorstReach string
	EnvironmentList, ChangeHeading           string
	InSummary                                bool
	ChainSeverity                            lint.Severity
	Chains                                   []foldedText
	Diagram                                  diagram
	Areas                                    []areaView
	Footnote                                 string
	Notes                                    foldedText
	LabelList, VariableList                  string
	Findings                                 []findingView
}

type areaView struct {
	Name   lint.Area
	Groups []groupView
}

// groupView is the statements of one kind. Rest holds those that are folded away.
type groupView struct{ Rows, Rest []rowView }

type rowView struct {
	Kind    statementKind
	Witness string
	Text    foldedText
}

type findingView struct {
	*gate.Finding
	Text             foldedText
	Why, OnlyIn      string
	SharedPolicy     string
	Gains, MoreGains []gainView
	Excerpt          []excerptLine
}

type gainView struct {
	foldedText
	Parts []string
}

type excerptLine struct {
	Number      int
	Text        string
	Highlighted bool
}

// ruleView lists the policies that have a rule's findings at one severity.
type ruleView struct {
	ruleKey
	Summary  string
	Policies []*subject
}

type ruleKey struct {
	Name     string
	Severity lint.Severity
	Waived   bool
}

func (r *Report) writeHTML(w io.Writer) error {
	page := pageView{
		Style: template.CSS(pageStyle), Boundary: r.Boundary, Config: r.Config, Version: r.Version,
		Errors: r.Errors, Changes: r.changes(), Shared: r.findingViews(r.sharedFindings()), IsSummary: r.isSummary(), Rules: r.ruleViews(),
	}
	page.Verdict, page.Summary = r.verdict()
	for _, s := range r.worstFirst() {
		page.Policies = append(page.Policies, r.policyView(s))
	}
	// The templates take most of the time, and the policies do not depend on each other.
	page.Articles = make([]template.HTML, len(page.Policies))
	errs := make([]error, len(page.Policies))
	parallel.For(len(page.Policies), func(i int) {
		var b strings.Builder
		errs[i] = pageTemplate().ExecuteTemplate(&b, "policy", &page.Policies[i])
		page.Articles[i] = template.HTML(b.String())
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return pageTemplate().Execute(w, page)
}

func (r *Report) ruleViews() []ruleView {
	var views []ruleView
	index := map[ruleKey]int{}
	for _, f := range r.findings {
		if f.subject == nil {
			continue
		}
		key := ruleKey{f.Rule, f.Severity, f.Waived}
		if _, known := index[key]; !known {
			index[key], views = len(views), append(views, ruleView{ruleKey: key, Summary: r.rule(f).Summary})
		}
		view := &views[index[key]]
		view.Policies = slices.Compact(append(view.Policies, f.subject))
	}
	slices.SortStableFunc(views, func(a, b ruleView) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(len(b.Policies), len(a.Policies)))
	})
	return views
}

func (r *Report) policyView(s *subject) policyView {
	view := policyView{
		subject: s, Owner: s.Labels[ownerLabel], GradeName: s.summaryGrade(), GradeLabel: gradeLabel(s.Grade), WorstReach: s.fold(s.worstReach()),
		EnvironmentList: strings.Join(s.Environments, ", "), ChangeHeading: r.changeHeading(s), InSummary: r.isSummary(),
		ChainSeverity: chainSeverity(s), Diagram: diagramOf(s), Footnote: footnote(s), Notes: s.folded(strings.Join(s.Notes, " ")),
		LabelList: strings.Join(s.labels(), ", "), VariableList: strings.Join(s.variables(), ", "), Findings: r.findingViews(s.findings()),
	}
	for _, chain := range s.Chains {
		view.Chains = append(view.Chains, s.folded(chain.Text))
	}
	for _, area := range radiusAreas(s) {
		groups := make([]groupView, len(area.Groups))
		for i, group := range area.Groups {
			var rows []rowView
			for _, statement := range group.Statements {
				row := rowView{Kind: group.Kind, Text: s.folded(statement.Text)}
				if statement.Witness.Verb != "" {
					row.Witness = statement.Witness.String()
				}
				rows = append(rows, row)
			}
			shown, _ := firstOf(rows, maxStatements)
			groups[i] = groupView{shown, rows[len(shown):]}
		}
		view.Areas = append(view.Areas, areaView{area.Name, groups})
	}
	return view
}

func (r *Report) findingViews(findings []finding) []findingView {
	var views []findingView
	for _, f := range findings {
		view := findingView{
			Finding: f.Finding, Text: f.subject.folded(f.Message), Why: r.rule(f).Why, OnlyIn: strings.Join(f.Environments, ", "), Excerpt: r.excerpt(f),
		}
		if f.subject == nil {
			view.SharedPolicy = f.Policy
		}
		var gains []gainView
		for _, line := range gainLines(f) {
			gains = append(gains, gainView{foldedOf(line.whole(), line.short()), line.Parts})
		}
		view.Gains, _ = firstOf(gains, maxGainLines)
		view.MoreGains = gains[len(view.Gains):]
		views = append(views, view)
	}
	return views
}

// excerpt returns a finding's source line, with two lines of context on each side.
func (r *Report) excerpt(f finding) []excerptLine {
	var lines []excerptLine
	for n := f.Line - 2; n <= f.Line+2; n++ {
		if text, known := r.quote(f.File, n, f.Column); known {
			lines = append(lines, excerptLine{n, text, n == f.Line})
		}
	}
	return lines
}
