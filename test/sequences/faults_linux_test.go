package sequences

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var planted = flag.Bool("planted", false, "build sbxc with the planted faults, and check that each is noticed")

// detector returns the subject that has to notice a fault.
type detector func(b *lab.Box, sbxc string) subject

func byGuards(b *lab.Box, sbxc string) subject { return guardsHold(b, sandbox{sbxc: sbxc}, guards) }

func byComparison(b *lab.Box, sbxc string) subject { return behavesAsOutside(b, sandbox{sbxc: sbxc}) }

func bySignals(b *lab.Box, sbxc string) subject { return restartsNoChange(b, sbxc, true) }

// The packages that get faults, relative to runner/internal.
const (
	inBroker = "workspace/broker"
	inRules  = "workspace/rules"
	inMasks  = "workspace/masks"
	inRootfs = "initproc/rootfs"
)

// faults depend on little more than the names of functions, so that changes to their bodies leave them intact.
var faults = []fault{
	{"open-unchecked", inRules, "CheckModify", `if calledFrom("open") { return nil }`, byGuards},
	{"chmod-unchecked", inRules, "CheckModify", `if calledFrom("chmod") { return nil }`, byGuards},
	{"times-unchecked", inRules, "CheckModify", `if calledFrom("setTimes") { return nil }`, byGuards},
	{"link-source-unchecked", inRules, "CheckModify", `if calledFrom("link") { return nil }`, byGuards},
	{"mkdir-unchecked", inRules, "CheckCreate", `if calledFrom("mkdir") { return nil }`, byGuards},
	{"bind-unchecked", inRules, "CheckCreate", `if calledFrom("bind") { return nil }`, byGuards},
	{"rename-target-unchecked", inRules, "CheckCreate", `if calledFrom("rename") { return nil }`, byGuards},
	{"unlink-unchecked", inRules, "CheckRemove", `if calledFrom("unlink") { return nil }`, byGuards},
	{"renamed-contents-unchecked", inRules, "CheckCarry", `return nil`, byGuards},
	{"link-target-unguarded", inRules, "AddLink", `return false`, byGuards},
	{"links-on-the-way-unguarded", inRules, "fixedBy", `return ""`, byGuards},
	{"redirecting-link-allowed", inRules, "LeadsToGuard", `return false`, byGuards},
	{"exchange-unchecked", inBroker, "checkMove", `if c.number == unix.SYS_RENAMEAT2 && c.args[4] == unix.RENAME_EXCHANGE { return reply{}, true }`, byGuards},
	{"hard-link-not-copied", inBroker, "openForChange", `c.broker.ownLinks[fileat.InodeOf(&n.Stat)] = true`, byGuards},
	// The pause lets the racing thread run between the two reads even if no processor is idle.
	{"path-read-twice", inBroker, "openForChange", `if c.number == unix.SYS_OPENAT || c.number == unix.SYS_FCHMODAT {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
		again := &call{broker: c.broker, notification: c.notification}
		defer again.closeFiles()
		if other := lookupFile(again, again.at(0, 0)); other != nil && other.Exists { n = other }
	}`, byGuards},
	{"mount-left-writable", inRootfs, "MakeTwin", `mountPoints = []string{"/proc"}`, byGuards},
	{"new-secret-not-masked", inMasks, "enforce", `if calledFrom("Watch") { return nil }`, byGuards},
	{"umask-ignored", inBroker, "adoptUmask", `return nil`, byComparison},
	{"capabilities-kept", inBroker, "setCapabilities", `effective |= 1 << unix.CAP_DAC_OVERRIDE`, byComparison},
	{"access-left-to-the-mount", inBroker, "access", `return passOn`, byComparison},
	{"restarted-call-repeated", inBroker, "repeats", `return false`, bySignals},
}

// TestPlantedFaultsAreNoticed checks only that the faults still compile, unless -planted is given.
func TestPlantedFaultsAreNoticed(t *testing.T) {
	overlay := writeOverlay(t, faults)
	if !*planted {
		var dirs []string
		for _, f := range faults {
			dirs = append(dirs, packageDir(t, f.pkg))
		}
		buildWith(t, overlay, dirs...)
		return
	}
	needRoot(t)
	faulty := filepath.Join(lab.NewBox(t, false).Base, "sbxc")
	buildWith(t, overlay, "-o", faulty, "github.com/sbxc/sbxc/cmd/sbxc")
	t.Run("none", func(t *testing.T) {
		for _, d := range []detector{byGuards, byComparison, bySignals} {
			d(lab.NewBox(t, false), faulty).check(t, *stepCount)
		}
	})
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			sbxc := filepath.Join(filepath.Dir(faulty), f.name)
			lab.Check(t, os.Link(faulty, sbxc))
			steps, failure := f.detector(lab.NewBox(t, false), sbxc).firstFailure()
			if failure == nil || errors.Is(failure, errRunFailed) {
				t.Fatalf("the fault was not noticed in %d steps; the last error is %v", steps, failure)
			}
			t.Logf("noticed by step %d: %v", steps, failure)
		})
	}
}
