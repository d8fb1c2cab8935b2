//go:build linux

package exports

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// apparmorBits are the file owner's permission bits in a compiled profile.
var apparmorBits = map[policy.Verb]uint64{policy.Exec: 1, policy.Write: 2, policy.Read: 4}

// automaton is the DFA that apparmor_parser compiles a profile's file rules to, and that
// the kernel would run.
type automaton map[int]*state

type state struct {
	next     map[byte]int
	fallback int
	// excluded are the bytes that the default transition does not cover.
	excluded string
	allowed  uint64
}

var (
	stateLine = regexp.MustCompile(`^\{(\d+)\} (?:perms: +)?(?:\(0x ([0-9a-f]+)/([0-9a-f]+)/)?`)
	byteLine  = regexp.MustCompile(`^    .*?0x([0-9a-f]{1,2}) -> \{(\d+)\}`)
	restLine  = regexp.MustCompile(`^    \[\^?(.*)\] -> \{(\d+)\}`)
)

// compiled compiles a profile with apparmor_parser, without loading it.
func compiled(t testing.TB, profile []byte) automaton {
	t.Helper()
	cmd := exec.Command(lab.Program(t, "apparmor_parser"), "--skip-kernel-load", "--skip-cache", "--dump=dfa-states")
	cmd.Stdin = strings.NewReader(string(profile))
	dump, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s\n%s", err, dump, profile)
	}
	number := func(text string, base int) uint64 { n, _ := strconv.ParseUint(text, base, 64); return n }
	machine := automaton{}
	var current *state
	for line := range strings.Lines(string(dump)) {
		if strings.Contains(line, "<==") && len(machine) > 0 {
			// A second automaton follows, for the other kinds of rule.
			break
		} else if m := stateLine.FindStringSubmatch(line); m != nil {
			current = &state{next: map[byte]int{}, allowed: number(m[2], 16) &^ number(m[3], 16)}
			machine[int(number(m[1], 10))] = current
		} else if m := restLine.FindStringSubmatch(line); m != nil {
			current.excluded, current.fallback = strings.ReplaceAll(m[1], `\x0`, ""), int(number(m[2], 10))
		} else if m := byteLine.FindStringSubmatch(line); m != nil {
			current.next[byte(number(m[1], 16))] = int(number(m[2], 10))
		}
	}
	return machine
}

func (a automaton) allows(verb policy.Verb, abs string) bool {
	at := a[1]
	for _, c := range []byte(abs) {
		next, named := at.next[c]
		if !named && strings.IndexByte(at.excluded, c) < 0 {
			next = at.fallback
		}
		if at = a[next]; at == nil {
			return false
		}
	}
	return at.allowed&apparmorBits[verb] != 0
}

func TestAppArmorAcceptsTheExamples(t *testing.T) {
	b := ownBox(t)
	for _, file := range examples(b) {
		e := exportFile(b, "apparmor", file)
		b.Finish(b.Command(lab.Program(t, "apparmor_parser"), "--skip-kernel-load", "--skip-cache", e.path(e.record.Files[0]))).Exits(0)
	}
}

func TestAppArmorKeepsTextAsText(t *testing.T) {
	t.Parallel()
	const workspace, name = "/srv/" + oddName + "\\[x]@{HOME}?{a,b}^\n, /** rw,", `a "b",#@$é`
	p := netlab.Policy(t, allCapabilities+"paths {\n"+`read = ["./"]`+"\ndeny = ["+hcl("**/"+name+"*.key")+"]\n}")
	p.Name = "x {\n/** rw,"
	result, err := compile.Export(p, compile.AppArmor, export.Options{Workspace: workspace, Home: "/home/user"})
	lab.Check(t, err)
	machine := compiled(t, result.Files[0].Content)
	for abs, want := range map[string]bool{
		workspace + "/f": true, workspace + "/a.key": true, workspace + "/" + name + "a.key": false, "/etc/shadow": false,
		strings.Replace(workspace, "?", "x", 1) + "/f": false, strings.Replace(workspace, "**", "x", 1) + "/f": false,
	} {
		if machine.allows(policy.Read, abs) != want {
			t.Errorf("read %q is allowed: %v", abs, !want)
		}
	}
}

// For host files the compiled profile matches Decide exactly, except for the listed gaps
// and losses.
func TestAppArmorAgreesWithDecide(t *testing.T) {
	t.Parallel()
	universe, layout := randpolicy.Default(), policy.AssumedLayout()
	paths, compared := universe.Paths(3), map[bool]int{}
	for seed := range 40 {
		p := universe.Policy().Example(seed)
		result, err := compile.Export(p, compile.AppArmor, export.Options{Workspace: layout.Workspace, Home: layout.Home})
		if len(p.Validate()) > 0 {
			continue
		}
		lab.Check(t, err)
		has := func(list []export.Difference, features ...export.Feature) bool {
			return slices.ContainsFunc(list, func(d export.Difference) bool { return slices.Contains(features, d.Feature) })
		}
		machine, decider := compiled(t, result.Files[0].Content), p.Decider(layout)
		for _, path := range paths {
			abs := layout.Resolve(path)
			region := decider.Tree().At(abs).Region()
			for verb := range apparmorBits {
				access := policy.Access{Verb: verb, Path: path}
				decision := decider.Decide(access)
				got, want := machine.allows(verb, abs), decision.ReachesHost() && decision.Effect == policy.Allow
				compared[want]++
				switch {
				case got == want, abs == region.Path && abs == "/":
				case got && region.Backing == policy.BackedByScratch && has(result.Gaps, export.Scratch) && decider.Decide(access).Effect == policy.Allow:
				case got && verb != policy.Exec && has(result.Gaps, export.Sockets) && decider.Decide(policy.Access{Verb: policy.ConnectUnix, Path: path}).ReachesHost():
				case want && (has(result.Losses, export.Paths, export.Globs, export.Approve) || decider.Tree().At(abs).Pinned() || abs == region.Path && decider.Tree().IsBinFolder(region)):
				default:
					t.Fatalf("seed %d: %q: the profile allows it: %v\n%s\n%s", seed, access, got, fmt.Sprint(p.Paths, p.Programs, result.Losses), result.Files[0].Content)
				}
			}
		}
	}
	if compared[true] < 1000 || compared[false] < 1000 {
		t.Errorf("too few decisions were compared: %v", compared)
	}
}
