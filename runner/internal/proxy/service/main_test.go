package service_test

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// The tests run in a network namespace of their own, which no packet can leave.
func TestMain(m *testing.M) { os.Exit(netlab.Main(m)) }
