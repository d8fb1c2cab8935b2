package live

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

var (
	decisions = flag.Int("decisions", 5000, "how many decisions the conformance test compares, for each user")
	firstSeed = flag.Int("seed", 1, "the seed of the conformance test's first policy")
)

func TestMain(m *testing.M) {
	runner.Init()
	Init()
	os.Exit(m.Run())
}

// userSeeds offsets the ordinary user's seeds, so that no policy is tried twice.
const userSeeds = 1_000_000

func TestKernelAgreesWithDecide(t *testing.T) {
	t.Run("root", func(t *testing.T) {
		if os.Geteuid() != 0 {
			lab.Skip(t, "this test needs root")
		}
		t.Parallel()
		conform(t, *firstSeed)
	})
	t.Run("user", func(t *testing.T) {
		t.Parallel()
		if os.Geteuid() != 0 {
			conform(t, *firstSeed+userSeeds)
			return
		}
		cmd := exec.Command(lab.ReachableCopy(t), "-test.v", "-test.run", "^TestKernelAgreesWithDecide$/^user$", fmt.Sprint("-decisions=", *decisions), fmt.Sprint("-seed=", *firstSeed))
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4242, Gid: 4242}, Pdeathsig: syscall.SIGKILL}
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		lab.Check(t, err)
	})
}

// expectedRefusal matches the valid reasons for the runner to refuse a random policy.
var expectedRefusal = regexp.MustCompile(`is not a socket|leads out of the workspace|leads through the workspace's link|which this policy can rewrite|covers the whole home directory|hides a directory above the workspace|has no place for the certificates|which a later microVM would run|a microVM can have \d+ ports|denied: exec \S*sbxc-prober`)

// conform compares as many decisions through a run as the flag says, and a share of that through a session, with other policies.
func conform(t *testing.T, seed int) {
	if lab.Guest() != "" {
		t.Run("microvm", func(t *testing.T) { conformBy(t, testbed.InMicroVM, seed, *decisions) })
		return
	}
	t.Run("run", func(t *testing.T) { conformBy(t, testbed.ByRun, seed, *decisions) })
	t.Run("exec", func(t *testing.T) { conformBy(t, testbed.ByExec, seed+userSeeds/4, *decisions/3) })
	t.Run("files", func(t *testing.T) { conformBy(t, testbed.ByFileCalls, seed+userSeeds/2, *decisions/3) })
}

func conformBy(t *testing.T, way testbed.Way, seed, decisions int) {
	counts, compared, skipped := map[string]int{}, 0, 0
	for failures := 0; compared < decisions && failures < 20; seed++ {
		trial := randomTrial(seed)
		if trial.way = way; way == testbed.InMicroVM {
			fitMicroVM(t, &trial)
		}
		outcomes, err := Replay(t.Context(), trial)
		if errors.As(err, new(testbed.Refusal)) && expectedRefusal.MatchString(err.Error()) {
			counts["policies refused at launch: "+expectedRefusal.FindString(err.Error())]++
			continue
		}
		if err != nil && strings.Contains(err.Error(), "cannot start in") && trial.Policy.Decider(trial.Layout).Tree().At(trial.Layout.Workspace).Guard().Denies() {
			counts["sessions that start no command, because the workspace is denied"]++
			continue
		}
		counts["policies"]++
		var faults []string
		if err != nil {
			faults = append(faults, err.Error())
		}
		for _, o := range outcomes {
			switch o.Verdict {
			case NotReplayed:
				counts["not replayed: "+o.Detail]++
				skipped++
			case Agreed:
				counts[label(o)]++
				compared++
			default:
				faults = append(faults, o.String())
			}
		}
		if faults != nil {
			failures++
			t.Errorf("seed %d: %s\n%s", seed, describe(trial), strings.Join(faults[:min(len(faults), 3)], "\n"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%7d %s", counts[key], key)
	}
	t.Logf("%7d decisions agreed", compared)
	if decisions >= 5000 && way != testbed.InMicroVM {
		checkCoverage(t, counts, compared, skipped)
	}
}

func label(o Outcome) string {
	switch {
	case o.Decision.Guarded:
		return fmt.Sprintf("%s: guarded", o.Access.Verb)
	case o.Observed == policy.Deny && slices.Contains(o.Decision.Layers, policy.LayerBroker):
		return fmt.Sprintf("%s: deny, by the broker", o.Access.Verb)
	case o.Decision.Private:
		return fmt.Sprintf("%s: %s, private", o.Access.Verb, o.Observed)
	}
	return fmt.Sprintf("%s: %s", o.Access.Verb, o.Observed)
}

// checkCoverage fails the test if too little was replayed for agreement to mean anything.
func checkCoverage(t *testing.T, counts map[string]int, compared, skipped int) {
	if skipped > compared/10 {
		t.Errorf("%d accesses were not replayed, beside %d that were", skipped, compared)
	}
	want := []string{"read: guarded", "write: deny, by the broker", "delete: deny, by the broker", "write: allow, private", "write: ask", "connect: ask", "request: ask"}
	for _, verb := range []policy.Verb{
		policy.Read, policy.Write, policy.Delete, policy.Exec, policy.Spawn, policy.Connect, policy.ConnectUnix,
		policy.Request, policy.Listen, policy.Syscall, policy.ReadEnv, policy.SendSecret,
	} {
		want = append(want, string(verb)+": allow", string(verb)+": deny")
	}
	for _, key := range want {
		if counts[key] == 0 {
			t.Errorf("no decision was %q", key)
		}
	}
}
