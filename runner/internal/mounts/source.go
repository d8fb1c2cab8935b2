package mounts

import (
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/wire"
)

// bringIn gives an unattached mount of a source. The host's files are still in view.
func bringIn(m *wire.Mount) (int, error) {
	source, err := hostpath.Open(unix.AT_FDCWD, m.Source, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return clone(source, "", attributes(m))
}
