package report

import (
	"fmt"

	"github.com/sbxc/sbxc/internal/check/gate"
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

func diagramWires(result *gate.Result) (sources, sinks wireGroup) {
	height := rowHeight * max(len(result.Sources), len(result.Sinks))
	return wires(result.Sources, height, 0, 100), wires(result.Sinks, height, 100, 0)
}

// wires draws a curve from each flow's box, at boxX, to the sandbox, at sandboxX.
func wires(flows []lint.Flow, height, boxX, sandboxX int) wireGroup {
	group := wireGroup{Height: height}
	for i, flow := range flows {
		offset := 2*i + 1 - len(flows)
		boxY, sandboxY := height/2+offset*rowHeight/2, height/2+offset*3
		path := fmt.Sprintf("M%d %d C50 %d 50 %d %d %d", boxX, boxY, boxY, sandboxY, sandboxX, sandboxY)
		group.Wires = append(group.Wires, wire{flowClass(flow), path})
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
