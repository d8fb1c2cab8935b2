// Package microvm has the tests that only the microVM back end needs. Those that boot a machine have the build tag microvm.
package microvm

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const editing = `isolation = "microvm"
capabilities = ["full_file", "full_network", "spawn_process"]
`
