package staging

import (
	"path/filepath"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Filter calls check for each change that can still be applied, in order. It skips and reports those that
// check refuses. It also skips the changes that need a skipped one: those in a directory that is not created,
// the deletion of a directory that is not emptied, and the file that would take its place.
func Filter(changes []Change, check func(*Change) *protocol.Refused, refused func(*protocol.Refused)) {
	// These map a path to the reason.
	missing, staying := map[string]string{}, map[string]string{}
	for i := range changes {
		c := &changes[i]
		parent := filepath.Dir(c.Path)
		switch {
		case c.Skipped != "":
		case missing[parent] != "":
			c.Skipped = missing[parent]
		case staying[c.Path] != "":
			c.Skipped = staying[c.Path]
		default:
			if refusal := check(c); refusal != nil {
				c.Skipped = refusal.Reason
				refused(refusal)
			}
		}
		if c.Skipped != "" && c.After == nil {
			staying[c.Path], staying[parent] = c.Skipped, c.Skipped
		} else if c.Skipped != "" && c.Before == nil {
			missing[c.Path] = c.Skipped
		}
	}
}
