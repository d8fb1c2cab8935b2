package report

import (
	"github.com/sbxc/sbxc/lint"
)

// rowHeight is the height of a flow's box and its gap in page.css, in pixels.
const rowHeight = 54

// picture draws what flows into the sandbox and where it can go. The boxes are
// HTML, so that they can stack on a phone, and only the wires between them are SVG.
func (p page) picture(result *lint.Result) {
	height := rowHeight * max(len(result.Sources), len(result.Sinks))
	p.put(`<figure class="reach" aria-label="What flows in, and where it can go">`)
	p.flows("Flows in", result.Sources)
	p.wires(result.Sources, height, 0, 100)
	p.put(`<div class="sandbox %v"><small>sandbox</small><b>%v</b></div>`, result.Grade, result.Name)
	p.wires(result.Sinks, height, 100, 0)
	p.flows("Can go out to", result.Sinks)
	p.put("</figure>\n")
}

func (p page) flows(title string, flows []lint.Flow) {
	p.put(`<div class="side"><h4>%v</h4><ul>`, title)
	for _, flow := range flows {
		p.put(`<li class="%v" title="%v"><b>%v</b><small>%v</small></li>`, tone(flow), flow.Name, flow.Name, flow.Detail)
	}
	p.put(`</ul></div>`)
}

// wires joins each box, at the edge box, to the sandbox, at the edge hub.
func (p page) wires(flows []lint.Flow, height, box, hub int) {
	p.put(`<svg aria-hidden="true" viewBox="0 0 100 %v" height="%v" preserveAspectRatio="none">`, height, height)
	for i, flow := range flows {
		offset := 2*i + 1 - len(flows)
		from, to := height/2+offset*rowHeight/2, height/2+offset*3
		p.put(`<path class="%v" d="M%v %v C50 %v 50 %v %v %v"/>`, tone(flow), box, from, from, to, hub, to)
	}
	p.put(`</svg>`)
}

func tone(flow lint.Flow) string {
	if flow.Severity == lint.None {
		return "calm"
	}
	return flow.Severity.String()
}
