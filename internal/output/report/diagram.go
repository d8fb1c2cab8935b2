package report

import (
	"fmt"

	"github.com/sbxc/sbxc/lint"
)

// rowHeight is the height in pixels of one flow's box and its gap, as set in page.css.
const rowHeight = 54

// wireGroup is one of the two SVG elements in the HTML report's data flow diagram. Its lines
// join the boxes on one side to the sandbox in the middle. The boxes themselves are HTML, so
// that they can stack on a narrow screen.
type wireGroup struct {
	Height int
	Wires  []wire
}

type wire struct {
	Class string
	// Path is SVG path data, in a view box that is 100 wide.
	Path string
}

// diagram is the boxes and wires on both sides of the sandbox.
type diagram struct {
	Sources, Sinks         []flowBox
	SourceWires, SinkWires wireGroup
}

type flowBox struct{ Class, Name, Detail string }

func diagramOf(s *subject) diagram {
	d := diagram{Sources: flowBoxes(s, s.Sources), Sinks: flowBoxes(s, s.Sinks)}
	height := rowHeight * max(len(d.Sources), len(d.Sinks))
	d.SourceWires, d.SinkWires = wires(d.Sources, height, 0, 100), wires(d.Sinks, height, 100, 0)
	return d
}

// flowBoxes keeps the first flows of each area, which have the most severe findings, and counts the
// others. The blast radius below the diagram names them all.
func flowBoxes(s *subject, flows []lint.Flow) []flowBox {
	const maxBoxes = 3
	var boxes []flowBox
	for len(flows) > 0 {
		n := 1
		for n < len(flows) && flows[n].Area == flows[0].Area {
			n++
		}
		shown, rest := firstOf(flows[:n], maxBoxes)
		for _, flow := range shown {
			boxes = append(boxes, flowBox{flowClass(flow), s.fold(flow.Name), s.fold(flow.Detail)})
		}
		if rest > 0 {
			boxes = append(boxes, flowBox{flowClass(flows[maxBoxes]), fmt.Sprintf("%d more", rest), "listed under " + string(flows[0].Area)})
		}
		flows = flows[n:]
	}
	return boxes
}

// wires draws a curve from each flow's box, at boxX, to the sandbox, at sandboxX.
func wires(flows []flowBox, height, boxX, sandboxX int) wireGroup {
	group := wireGroup{Height: height}
	for i, flow := range flows {
		offset := 2*i + 1 - len(flows)
		boxY, sandboxY := height/2+offset*rowHeight/2, height/2+offset*3
		path := fmt.Sprintf("M%d %d C50 %d 50 %d %d %d", boxX, boxY, boxY, sandboxY, sandboxX, sandboxY)
		group.Wires = append(group.Wires, wire{flow.Class, path})
	}
	return group
}

// flowClass returns the CSS class that sets a flow's colour.
func flowClass(flow lint.Flow) string {
	if flow.Severity == lint.None {
		return "neutral"
	}
	return flow.Severity.String()
}
