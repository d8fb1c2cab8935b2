package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// grepForYes approves a request for /yes. It matches only the access field, because the
// approver's input also contains the whole command.
const grepForYes = `grep -q '"access":"[^"]*/yes"'`

// approvalSite starts a server, and returns rules that allow GET and need approval for POST.
func approvalSite(b *lab.Box) (site *netlab.Site, rules string) {
	site = netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
	return site, site.Egress("read", `methods = ["GET"]`) + site.Egress("deploy", "methods = [\"POST\"]\napprove = true")
}

func wantSeen(t *testing.T, site *netlab.Site, want ...string) {
	t.Helper()
	if seen := site.Seen(); !slices.Equal(seen, want) {
		t.Errorf("want the server to see %q, got %q", want, seen)
	}
}

func TestAnApproverDecidesRequestsThatNeedApproval(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, rules := approvalSite(b)
		with := func(approver string) []string { return append([]string{"--approver", approver}, site.Flags...) }
		online(b, anyNetwork+rules, with("tee ~/question | "+grepForYes), "curl -s %s/free; curl -s -d x %[1]s/no; curl -s -d x %[1]s/yes", site.URL).
			Shows("GET /free\n").Shows("POST /yes\n").Says("denied: POST " + site.URL + `/no (egress "deploy" asks for approval, which was not given)`)
		var q struct {
			Version              int
			Kind, Access, Policy string
		}
		lab.Check(t, json.Unmarshal([]byte(b.Read("~/question")), &q))
		if q.Version != 1 || q.Kind != "access" || q.Access != "POST "+site.URL+"/yes" || q.Policy != "test" {
			t.Errorf("the approver read %+v", q)
		}
		b.Sbxc("audit", "show").Shows("approved").Shows("declined")

		online(b, anyNetwork+rules, with("kill -SEGV $$"), "curl -s -d x %s/crashed", site.URL).Says("which was not given")
		// An approver that never answers is killed when the run ends.
		online(b, anyNetwork+rules, with("touch ~/asked; sleep 100"), "curl -s -m 0.5 -d x %s/silent", site.URL).Fails()
		noTerminal := b.Sandboxed(anyNetwork+rules, site.Flags, "curl", "-s", "-d", "x", site.URL+"/alone")
		noTerminal.SysProcAttr.Setsid = true
		b.Finish(noTerminal).Says("there is no approver")
		wantSeen(t, site, "GET /free", "POST /yes")
	})
}

func TestAWorkloadCannotReplaceItsApprover(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, rules := approvalSite(b)
		b.Write("./approve", "#!/bin/sh\n"+grepForYes+"\n")
		b.Mkdir("./bin")
		b.Env = append(b.Env, "PATH="+b.Path("./bin")+":/usr/bin:/bin")
		body := `capabilities = ["full_file", "full_network", "spawn_process"]` + "\n" + `paths { write = ["./"] }` + "\n" + rules
		online(b, body, append([]string{"--approver", "./approve"}, site.Flags...),
			"echo true > approve || true; cp /bin/true bin/grep; curl -s -d x %s/no; curl -s -d x %[1]s/yes", site.URL).Says("denied: write ./approve")
		wantSeen(t, site, "POST /yes")
	})
}

func TestApprovalIsAskedOnTheTerminal(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, rules := approvalSite(b)
		s := startShell(b, anyNetwork+rules+`quota { timeout = "5m" }`, site.Flags...)
		// The workload reads the terminal the whole time, and must not receive the answers.
		script := fmt.Sprintf(`( (curl -s -d x %s/no; curl -s -d x %[1]s/yes) & ); exec setsid -w sed -u "s/.*/\U&!/"`, site.URL)
		for _, pipe := range []string{"", " | cat"} {
			s.typeKeys("box sh -c '"+script+"'"+pipe+"\n", "sbxc: allow POST "+site.URL+"/no? [y/N] ")
			s.typeKeys("n\n", "/yes? [y/N] ")
			s.typeKeys("y\n", "POST /yes")
			s.typeKeys("mine\n", "MINE!")
			s.typeKeys(ctrlD, "host>")
		}
		s.expectAbsent("Y!")
		// Without a relay, the workload still gets no descriptor of the caller's terminal.
		s.typeKeys("box sh -c 'test -t 1 || test -t 2 || echo $((6*7))' < /dev/null\n", "42", "host>")
		s.typeKeys("box curl -s -d x "+site.URL+"/interrupted\n", "[y/N] ")
		s.typeKeys(ctrlC, "host>")
		wantSeen(t, site, "POST /yes", "POST /yes")
	})
}
