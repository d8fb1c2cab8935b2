package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
)

// Filter selects records. A zero field matches every record.
type Filter struct {
	// Run is a prefix of a run's id.
	Run                  string
	Policy, User, Tenant string
	Events               []Event
	Since, Until         time.Time
	// Labels must all be among the record's.
	Labels Labels
}

func (f *Filter) matches(r *Record) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	return strings.HasPrefix(r.Run, f.Run) && is(f.Policy, r.Policy) && is(f.User, r.User) && is(f.Tenant, r.Tenant) &&
		r.Labels.includes(f.Labels) &&
		(len(f.Events) == 0 || slices.Contains(f.Events, r.Event)) &&
		!r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

// ParseTime parses a time: RFC 3339, a local date, or a duration before now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errors.New("write a date (2027-01-31), a time (2027-01-31T09:00:00Z) or how long ago (90m)")
}

// Show writes the records that match a filter, as text or as they are in the log. It skips
// lines that are not records, and returns the first of them as a [*Damage].
func Show(w io.Writer, r io.Reader, filter Filter, asJSON bool) error {
	out := bufio.NewWriter(w)
	var damage error
	_, err := eachLine(r, func(number int, line []byte) error {
		record, err := decode(line)
		switch {
		case err != nil && damage == nil:
			damage = &Damage{number, err}
		case err != nil || !filter.matches(&record):
		case asJSON:
			fmt.Fprintf(out, "%s\n", line)
		default:
			fmt.Fprintln(out, plain.Line(record.describe()))
		}
		return nil
	})
	return errors.Join(err, out.Flush(), damage)
}

func (r *Record) describe() string {
	var parts []string
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if l := r.Launch; l != nil {
		add(true, "%s under %s in %s", l.Program, r.Policy, l.Workspace)
		add(r.User != "", "user %s", r.User)
		add(r.Tenant != "", "tenant %s", r.Tenant)
		add(r.Boundary != "", "boundary %s", r.Boundary)
		add(r.Mode != "", "mode %s", r.Mode)
		for _, key := range r.Labels.keys() {
			add(true, "%s=%s", key, r.Labels[key])
		}
	}
	if e := r.End; e != nil {
		add(true, "status %d (%s)", e.Exit, e.Cause)
		if e.Usage != nil {
			add(true, "%s", e.Usage.Wall.Round(time.Millisecond))
		}
	}
	add(r.Access != "" && !strings.HasPrefix(r.Message, r.Access), "%s", r.Access)
	add(r.Lookup != "" && r.Count > 0, "lookup of %s", r.Lookup)
	add(r.Message != "", "%s", r.Message)
	add(r.Fix != "", "to allow it: %s", r.Fix)
	add(r.Count > 0, "%d more", r.Count)
	return fmt.Sprintf("%s  %-8.8s  %-11s  %s", r.Time.Local().Format(time.DateTime), r.Run, r.Event, strings.Join(parts, ", "))
}
