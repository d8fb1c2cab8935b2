package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const releasesDir = "testdata/releases"

// releasedBundles are compiled from the policies of the same names in testdata/inputs.
var releasedBundles = []string{"agent", "bounded"}

func TestRecordStoredFiles(t *testing.T) {
	if name := recordedRelease(); name != "" {
		recordStoredFiles(t, filepath.Join(releasesDir, name))
		return
	}
	// Otherwise a recording goes to a temporary directory, so that it cannot break unnoticed.
	recordStoredFiles(t, filepath.Join(t.TempDir(), "release"))
}

// eachRelease runs a test as each user, on a machine that holds a release's stored files.
func eachRelease(t *testing.T, test func(*testing.T, *lab.Box)) {
	t.Parallel()
	releases, err := os.ReadDir(releasesDir)
	lab.Check(t, err)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
				prepareMachine(t, b)
				copyIn(b, filepath.Join(releasesDir, release.Name(), "project"), "./")
				copyIn(b, filepath.Join(releasesDir, release.Name(), "data"), dataDir)
				test(t, b)
			})
		})
	}
}

func runTrusted(b *lab.Box, bundle, script string) lab.Outcome {
	b.T.Helper()
	return b.Sbxc("run", bundle, "--signers", "allowed_signers", "--boundary", "boundary.sbx", "--", "sh", "-c", script)
}

func TestReleasedBundlesOpenAndRun(t *testing.T) {
	eachRelease(t, func(_ *testing.T, b *lab.Box) {
		for _, bundle := range releasedBundles {
			b.Sbxc("verify", bundle, "--signers", "allowed_signers").Exits(0).Shows("release@example.com")
			b.Sbxc("inspect", bundle).Exits(0).Shows("memory.max")
			runTrusted(b, bundle, "echo ran").Prints("ran\n")
		}
		b.Sbxc("explain", "agent", "write ./out/result").Exits(0)
		b.Sbxc("explain", "agent", "read ./.env").Exits(1)

		b.Write("input", "public\n")
		b.Write(".env", "PRIVATE")
		runTrusted(b, "agent", "cat input >out/result; cat out/result; echo $MODE; ulimit -n").Prints("public\nbatch\n512\n")
		runTrusted(b, "agent", "cat .env").Fails().Hides("PRIVATE")
		runTrusted(b, "agent", "echo changed >input").Fails()
		runTrusted(b, "agent", "ls").Fails()
		runTrusted(b, "agent", `echo $API_TOKEN; curl -s -H "Authorization: Bearer $API_TOKEN" http://localhost:8080/v1/models`).
			Exits(0).Shows("GET /v1/models authorised: true").Hides(apiToken)
		runTrusted(b, "agent", "curl -sf http://localhost:8080/forbidden").Fails().Hides("authorised")
		runTrusted(b, "bounded", "echo more than the quota allows; sleep 20").Exits(137)

		narrow := b.Policy(`capabilities = ["spawn_process"]`)
		b.Sbxc("run", "agent", "--boundary", narrow, "--", "sh", "-c", ":").Exits(125).Says("does not allow")
	})
}

// A released state directory's name is a hash of the policy's file name, the policy's name and the
// workspace's path. The test has the recording's workspace, so sbxc must find it unaided.
func TestReleasedStateIsKept(t *testing.T) {
	eachRelease(t, func(_ *testing.T, b *lab.Box) {
		runTrusted(b, "agent", "cat .cache/index ~/notes/memo; echo added >>~/notes/memo").Prints("from the release\nfrom the release\n")
		b.Sbxc("run", "agent.sbx", "--", "cat", home+"/notes/memo").Prints("from the release\nadded\n")

		b.Mkdir("~/other")
		b.Sbxc("run", "agent", "--workspace", b.Path("~/other"), "--", "cat", home+"/notes/memo").Fails().Hides("from the release")
	})
}

// The first release did not record whose state a directory was. Later ones do.
func TestATenantGetsItsReleasedStateAndNoOtherDoes(t *testing.T) {
	eachRelease(t, func(_ *testing.T, b *lab.Box) {
		asTenant := func(tenant, script string) lab.Outcome {
			return b.Sbxc("run", "agent.sbx", "--tenant", tenant, "--", "sh", "-c", script)
		}
		if b.Host("find "+dataDir+"/state -name owner.json") == "" {
			first := asTenant("acme", "echo newer >~/notes/own; cat ~/notes/memo").Fails().Hides("from the release").Says("sbxc state assign ")
			_, advice, _ := strings.Cut(first.Stderr, "sbxc state assign ")
			id := strings.Fields(advice)[0]
			b.Sbxc("state", "list").Shows(id + "  (not assigned)")
			b.Sbxc("state", "assign", id, "agent.sbx", "--tenant", "acme").Exits(0).Shows("is kept as")
			b.Host("grep -rq newer " + dataDir + "/state")
		}
		asTenant("acme", "cat ~/notes/memo").Prints("from the release\n")
		asTenant("other", "cat ~/notes/memo").Fails().Hides("from the release").Hides("state assign")
	})
}

func TestReleasedAuditLogIsExtended(t *testing.T) {
	eachRelease(t, func(t *testing.T, b *lab.Box) {
		head, log := b.Read("audit-head.txt"), b.Read(dataDir+"/audit.jsonl")
		b.Sbxc("audit", "verify").Prints(head)
		b.Sbxc("audit", "show", "--format", "json").Prints(log)
		b.Sbxc("audit", "show", "--tenant", "acme", "--event", "denied").Exits(0).Shows("/forbidden").Hides("/v1/models")

		runTrusted(b, "agent", ":").Exits(0)
		b.Sbxc("audit", "verify", "--anchor", strings.TrimSpace(head)).Exits(0).Hides(head)
		extended := b.Read(dataDir + "/audit.jsonl")
		if !strings.HasPrefix(extended, log) {
			t.Errorf("the released records were rewritten:\n%s", extended)
		}
		b.Write(dataDir+"/audit.jsonl", strings.Replace(extended, "/forbidden", "/permitted", 1))
		b.Sbxc("audit", "verify").Exits(1)
	})
}

type finding struct {
	Rule, Policy, Match, Message string
	Waived                       bool
}

// lintAgainstBase lints a policy file whose committed version is base.sbx.
func lintAgainstBase(b *lab.Box, source string) []finding {
	b.T.Helper()
	commit(b, "sandbox.sbx", b.Read("base.sbx"))
	b.Write("sandbox.sbx", source)
	var report struct{ Findings []finding }
	output := b.Sbxc("lint", "sandbox.sbx", "--base", "HEAD", "--fail-on", "none", "--format", "json").Exits(0).Stdout
	lab.Check(b.T, json.Unmarshal([]byte(output), &report))
	return report.Findings
}

// A later rule may add findings, but each stored waiver must still match its own.
func TestReleasedWaiversStillWaive(t *testing.T) {
	eachRelease(t, func(t *testing.T, b *lab.Box) {
		source := b.Read("waived.sbx")
		waived := map[finding]bool{}
		for _, f := range lintAgainstBase(b, source) {
			if f.Rule == "stale-waiver" {
				t.Errorf("policy %s: %s", f.Policy, f.Message)
			} else if f.Waived {
				waived[finding{Rule: f.Rule, Policy: f.Policy, Match: f.Match}] = true
			}
		}
		if waivers := strings.Count(source, `  waive "`); len(waived) != waivers || waivers == 0 {
			t.Errorf("%d findings are waived by %d waivers", len(waived), waivers)
		}
	})
}
