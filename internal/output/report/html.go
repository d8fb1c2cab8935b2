package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"sync"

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
	funcs := template.FuncMap{"line": plain.Line, "lines": plain.Lines, "flowClass": flowClass}
	return template.Must(template.New("page").Funcs(funcs).Parse(pageSource))
})

// pageView is the data for page.html.
type pageView struct {
	Style             template.CSS
	Verdict, Summary  string
	Boundary, Version string
	// Policies is sorted by grade, the worst first.
	Policies []policyView
}

type policyView struct {
	*gate.Result
	// Index is the policy's position in the report, which makes its anchor unique.
	Index                  int
	GradeLabel             string
	ChangeHeading          string
	ChainSeverity          lint.Severity
	SourceWires, SinkWires wireGroup
	Areas                  []radiusArea
	Footnote, VariableList string
	Findings               []findingView
}

type findingView struct {
	gate.Finding
	Why     string
	Excerpt []excerptLine
}

type excerptLine struct {
	Number      int
	Text        string
	Highlighted bool
}

func (r *Report) writeHTML(w io.Writer) error {
	page := pageView{Style: template.CSS(pageStyle), Boundary: r.Boundary, Version: r.Version}
	page.Verdict, page.Summary = r.verdict()
	for i := range r.Results {
		page.Policies = append(page.Policies, r.policyView(i))
	}
	slices.SortStableFunc(page.Policies, func(a, b policyView) int { return int(b.Grade) - int(a.Grade) })
	return pageTemplate().Execute(w, page)
}

func (r *Report) policyView(index int) policyView {
	result := &r.Results[index]
	view := policyView{
		Result: result, Index: index, GradeLabel: gradeLabel(result.Grade), ChainSeverity: chainSeverity(result),
		Areas: radiusAreas(result), Footnote: footnote(result), VariableList: variables(result),
	}
	view.SourceWires, view.SinkWires = diagramWires(result)
	if result.Change != nil {
		view.ChangeHeading = r.changeHeading(result.Change)
	}
	for _, f := range result.Findings {
		view.Findings = append(view.Findings, findingView{f, r.rule(f).Why, r.excerpt(f)})
	}
	return view
}

// excerpt returns a finding's source line, with two lines of context on each side.
func (r *Report) excerpt(f gate.Finding) []excerptLine {
	var lines []excerptLine
	for n := f.Line - 2; n <= f.Line+2; n++ {
		if text, known := r.quote(f.File, n, f.Column); known {
			lines = append(lines, excerptLine{n, text, n == f.Line})
		}
	}
	return lines
}
