// Package compat checks that this checkout keeps what the releases promised: the Go
// API, the commands and flags, the JSON keys, and the files that users have stored.
//
// The listings in testdata hold the promises. With SBXC_RECORD_RELEASE set to the name
// of a release, each test that passes also records the current state.
package compat

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// recordedRelease returns the name of the release that is being recorded, if any.
func recordedRelease() string { return os.Getenv("SBXC_RECORD_RELEASE") }

// readListing returns a listing's content. Only a recording may start without one.
func readListing(t *testing.T, file string) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) && recordedRelease() != "" {
		return nil
	}
	lab.Check(t, err)
	if len(text) == 0 {
		t.Fatalf("%s is empty, so it checks nothing", file)
	}
	return text
}

// entries is a set of the lines of a listing.
type entries map[string]bool

// checkListing fails for each line of the file that is not among the current entries.
// A recording rewrites the file only if no line would be dropped.
func checkListing(t *testing.T, file string, current entries) {
	t.Helper()
	for _, entry := range missingEntries(string(readListing(t, file)), current) {
		t.Errorf("a release has this, and it is gone: %s", entry)
	}
	if recordedRelease() != "" && !t.Failed() {
		lines := slices.Sorted(maps.Keys(current))
		lab.Check(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
}

func missingEntries(listing string, current entries) (missing []string) {
	for line := range strings.Lines(listing) {
		if entry := strings.TrimSpace(line); !current[entry] {
			missing = append(missing, entry)
		}
	}
	return missing
}
