package lint

import (
	"fmt"
	"slices"
	"strings"
)

// Severity ranks findings. A greater value is more severe.
type Severity uint8

// The severities. None is the grade of a policy with no finding.
const (
	None Severity = iota
	Low
	Medium
	High
	Critical
)

var severityNames = [...]string{"none", "low", "medium", "high", "critical"}

// String returns the name of the severity in lower case.
func (s Severity) String() string {
	if int(s) >= len(severityNames) {
		return fmt.Sprintf("severity(%d)", s)
	}
	return severityNames[s]
}

// MarshalText implements [encoding.TextMarshaler].
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Severity) UnmarshalText(text []byte) error {
	i := slices.Index(severityNames[:], strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%q is not a severity; write critical, high, medium, low or none", text)
	}
	*s = Severity(i)
	return nil
}
