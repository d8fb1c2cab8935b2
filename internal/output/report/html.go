package report

import (
	_ "embed"
	"fmt"
	"html"
	"io"
	"slices"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lint"
)

//go:embed page.css
var pageStyle string

// page writes HTML with no template package, whose start-up every launch would pay for.
type page struct {
	io.Writer
	*Report
}

// put fills a format with values, each of them escaped.
func (p page) put(format string, values ...any) {
	for i, value := range values {
		values[i] = html.EscapeString(plain.Line(fmt.Sprint(value)))
	}
	fmt.Fprintf(p, format, values...)
}

func (r *Report) writeHTML(w io.Writer) {
	p := page{w, r}
	word, summary := r.verdict()
	p.put(`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>sbxc lint %s</title>
`, word)
	fmt.Fprintf(w, "<style>\n%s</style>\n</head>\n<body>\n", pageStyle)
	p.put(`<header class="%v"><h1>sbxc lint <b>%v</b></h1><p>%v`, word, word, summary)
	if r.Boundary != "" {
		p.put(`; boundary <code>%v</code>`, r.Boundary)
	}
	p.put("</p></header>\n<main>\n")
	order := make([]int, len(r.Results))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return int(r.Results[b].Grade) - int(r.Results[a].Grade) })
	if len(order) > 1 {
		p.put(`<nav aria-label="Policies">`)
		for _, i := range order {
			p.put(`<a class="%v" href="#policy-%v">%v <span class="badge">%v</span></a>`, r.Results[i].Grade, i, r.Results[i].Name, r.Results[i].Grade)
		}
		p.put("</nav>\n")
	}
	for _, i := range order {
		p.policy(i, &r.Results[i])
	}
	p.put("</main>\n<footer>sbxc %v</footer>\n</body>\n</html>\n", r.Version)
}

func (p page) policy(id int, result *lint.Result) {
	p.put(`<article id="policy-%v"><div class="title"><h2>%v</h2><span class="badge %v">grade %v</span><code>%v</code></div>`,
		id, result.Name, result.Grade, result.Grade, result.File)
	if result.Description != "" {
		p.put(`<p class="quiet">%v</p>`, result.Description)
	}
	if result.Change != nil {
		p.change(result.Change)
	}
	p.picture(result)
	if len(result.Chains) > 0 {
		p.put(`<h3>At worst, it can</h3><ul class="chains %v">`, max(result.Grade, lint.Medium))
		for _, chain := range result.Chains {
			p.put(`<li>%v</li>`, chain.Text)
		}
		p.put("</ul>\n")
	}
	p.radius(result)
	p.put(`<h3>Findings</h3>`)
	if len(result.Findings) == 0 {
		p.put(`<p class="quiet">None.</p>`)
	}
	for _, f := range result.Findings {
		p.finding(f)
	}
	p.put("</article>\n")
}

func (p page) change(change *lint.Change) {
	p.put(`<h3>It is %v</h3><ul class="change">`, p.changeHeading(change))
	for _, why := range change.Undecided {
		p.put(`<li class="high"><b>undecided</b><span>%v</span></li>`, why)
	}
	for _, gain := range change.Gained {
		p.put(`<li class="high"><b>+ can now</b><span>%v <code>%v</code></span></li>`, gain.Text, gain.Witness)
	}
	for _, lost := range change.Lost {
		p.put(`<li class="none"><b>− no longer</b><span>%v <code>%v</code></span></li>`, lost.Text, lost.Witness)
	}
	p.put("</ul>\n")
}

func (p page) radius(result *lint.Result) {
	p.put(`<h3>Blast radius</h3><div class="areas">`)
	for _, area := range lint.Areas() {
		found := stances(result, area)
		if len(found) == 0 {
			continue
		}
		p.put(`<section><h4>%v</h4><ul>`, area)
		for _, s := range found {
			for _, statement := range s.statements {
				p.put(`<li class="%v"><b>%v</b><span`, s.name, s.name)
				if statement.Witness.Verb != "" {
					p.put(` title="%v"`, statement.Witness)
				}
				p.put(`>%v</span></li>`, statement.Text)
			}
		}
		p.put("</ul></section>\n")
	}
	p.put(`</div><p class="quiet notes">`)
	for _, note := range result.Notes {
		p.put("%v ", note)
	}
	if len(result.Variables) > 0 {
		p.put("Variables: <code>%v</code>", variables(result))
	}
	p.put("</p>\n")
}

func (p page) finding(f lint.Finding) {
	p.put(`<section class="finding %v"><div><h4><span class="badge">%v</span> %v`, f.Severity, f.Severity, f.Rule)
	if f.Waived {
		p.put(` <span class="badge waived">waived</span>`)
	}
	p.put(`</h4><p>%v</p><dl>`, f.Message)
	if f.Witness != "" {
		p.put(`<dt>Witness</dt><dd><code>%v</code></dd>`, f.Witness)
	}
	p.put(`<dt>Why</dt><dd>%v</dd>`, ruleOf(f).Why)
	if f.Waived {
		p.put(`<dt>Reason</dt><dd>%v</dd>`, f.Reason)
	} else {
		p.put(`<dt>Fix</dt><dd>%v`, f.Fix)
		if f.Waiver != "" {
			fmt.Fprintf(p, "<pre>%s</pre>", html.EscapeString(plain.Lines(f.Waiver)))
		}
		p.put(`</dd>`)
	}
	p.put(`</dl></div><figure class="source"><figcaption>%v:%v:%v`, f.File, f.Line, f.Column)
	if f.Preset != "" {
		p.put(`, from %v`, f.Preset)
	}
	p.put(`</figcaption>`)
	for n := f.Line - 2; n <= f.Line+2; n++ {
		if line, known := p.quote(f.File, n, f.Column); known && n == f.Line {
			p.put(`<div class="blamed"><i>%v</i><code>%v</code></div>`, n, line)
		} else if known {
			p.put(`<div><i>%v</i><code>%v</code></div>`, n, line)
		}
	}
	p.put("</figure></section>\n")
}
