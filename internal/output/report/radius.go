package report

import (
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lint"
)

// statementKind is how the formats for people show one of the lists in a [lint.Radius].
type statementKind struct {
	Label string
	// Class is the CSS class in the HTML report.
	Class string
	style style
}

var (
	canKind     = statementKind{"can", "can", yellow}
	guardedKind = statementKind{"denied*", "guarded", cyan}
	cannotKind  = statementKind{"cannot", "cannot", green}
)

// footnote explains the star in "denied*". It is empty if the result has no such statement.
func footnote(result *gate.Result) string {
	if len(result.Guarded) == 0 {
		return ""
	}
	return "* Files that exist at launch are masked; a file that the host creates during the run is readable until it is masked too."
}

// radiusArea is one section of the blast radius.
type radiusArea struct {
	Name lint.Area
	Rows []radiusRow
}

type radiusRow struct {
	Kind statementKind
	lint.Statement
}

// radiusAreas groups a result's statements by area, and omits the areas that have none.
func radiusAreas(result *gate.Result) []radiusArea {
	var areas []radiusArea
	for _, name := range lint.Areas() {
		area := radiusArea{Name: name}
		add := func(kind statementKind, statements []lint.Statement) {
			for _, statement := range statements {
				if statement.Area == name {
					area.Rows = append(area.Rows, radiusRow{kind, statement})
				}
			}
		}
		add(canKind, result.Can)
		add(guardedKind, result.Guarded)
		add(cannotKind, result.Cannot)
		if len(area.Rows) > 0 {
			areas = append(areas, area)
		}
	}
	return areas
}

// chainSeverity selects the colour of the "at worst" statements. They are warnings even if
// the policy has no findings.
func chainSeverity(result *gate.Result) lint.Severity { return max(result.Grade, lint.Medium) }

func gradeLabel(grade lint.Severity) string {
	if grade == lint.None {
		return "no findings"
	}
	return "grade " + grade.String()
}
