// Package test runs the built command on the real kernel, as root and as an
// ordinary user.
package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// Parts of policies that many tests share.
const (
	spawning = `capabilities = ["spawn_process"]` + "\n"
	anyFiles = `capabilities = ["full_file", "spawn_process"]` + "\n"
	editing  = anyFiles + `paths { write = ["./"] }` + "\n"
)
