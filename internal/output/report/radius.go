package report

import (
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
func footnote(s *subject) string {
	if len(s.Guarded) == 0 {
		return ""
	}
	return "* Files that exist at launch are masked; a file that the host creates during the run is readable until it is masked too."
}

// maxStatements is how many statements of one kind a folded area shows.
const maxStatements = 6

// radiusArea is one section of the blast radius.
type radiusArea struct {
	Name   lint.Area
	Groups []statementGroup
}

type statementGroup struct {
	Kind       statementKind
	Statements []lint.Statement
}

// radiusAreas groups a subject's statements by area and kind, and omits the groups that have none.
func radiusAreas(s *subject) []radiusArea {
	var areas []radiusArea
	for _, name := range lint.Areas() {
		area := radiusArea{Name: name}
		for _, all := range []statementGroup{{canKind, s.Can}, {guardedKind, s.Guarded}, {cannotKind, s.Cannot}} {
			group := statementGroup{Kind: all.Kind}
			for _, statement := range all.Statements {
				if statement.Area == name {
					group.Statements = append(group.Statements, statement)
				}
			}
			if group.Statements != nil {
				area.Groups = append(area.Groups, group)
			}
		}
		if area.Groups != nil {
			areas = append(areas, area)
		}
	}
	return areas
}

func statementTexts(statements []lint.Statement) []string {
	var texts []string
	for _, statement := range statements {
		texts = append(texts, statement.Text)
	}
	return texts
}

// chainSeverity selects the colour of the "at worst" statements. They are warnings even if
// the policy has no findings.
func chainSeverity(s *subject) lint.Severity { return max(s.Grade, lint.Medium) }

func gradeName(grade lint.Severity) string {
	if grade == lint.None {
		return "no findings"
	}
	return grade.String()
}

func gradeLabel(grade lint.Severity) string {
	if grade == lint.None {
		return gradeName(grade)
	}
	return "grade " + grade.String()
}
