package report_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

var isCut = regexp.MustCompile(`\d+ more|…`)

// wholeTexts returns what a reader can see of a report in each format that must hide nothing.
func wholeTexts(t *testing.T, r *report.Report) map[report.Format]string {
	t.Helper()
	r.All = true
	texts := map[report.Format]string{report.JSON: render(t, r, report.JSON)}
	// A quoted source line must not stand in for a statement.
	r.Sources = nil
	for _, format := range []report.Format{report.Text, report.Markdown, report.HTML} {
		texts[format] = visibleText(t, r, format)
	}
	for _, format := range []report.Format{report.JSON, report.Text} {
		if at := isCut.FindStringIndex(texts[format]); at != nil {
			t.Errorf("%s is cut at %s", format, texts[format][max(at[0]-100, 0):at[1]])
		}
	}
	return texts
}

func TestLongListsOfEveryKindAreWhole(t *testing.T) {
	var wanted []string
	list := func(format string) string {
		var items []string
		for i := range 12 {
			item := fmt.Sprintf(format, 10+i)
			wanted, items = append(wanted, item), append(items, `"`+item+`"`)
		}
		return "[" + strings.Join(items, ", ") + "]\n"
	}
	text := `capabilities = ["full_file", "full_network", "environment_access", "queue_publish"]` + "\nprograms = " + list("tool%d") +
		"paths {\nread = " + list("/srv/"+strings.Repeat("long", 30)+"%d") + "write = " + list("./w%d") + "execute = " + list("/opt/x%d") +
		"scratch = " + list("~/.s%d") + "state = " + list("~/.k%d") + "deny = " + list("./w10/d%d") + "protect = " + list("./w10/p%d") +
		"approve = " + list("./w11/a%d") + "}\nenv {\npass = " + list("V%d_TOKEN") + "}\n" +
		"network {\nsockets = " + list("/run/s%d.sock") + "listen = " + strings.ReplaceAll(list("30%d"), `"`, "") + "}\n" +
		"egress \"web\" {\nhosts = " + list("h%d.example.com") + "ports = " + list("80%d") + "paths = " + list("/v%d/*") +
		`methods = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]` + "\n}\n" +
		"egress \"queue\" {\nprotocol = \"nats\"\nhosts = [\"q.example.com\"]\nsubjects = " + list("jobs.n%d") + "}\n" +
		`syscalls { allow = ["ptrace", "mlockall", "personality", "swapon", "acct", "syslog"] }` + "\n"
	wanted = append(wanted, "DELETE", "mlockall", "syslog")
	for i := range 12 {
		text += fmt.Sprintf("egress \"e%d\" {\nhosts = [\"e%[1]d.example.org\"]\nports = [90%02[1]d]\n}\nsecret \"KEY%[1]d\" {\nenv = \"FROM%[1]d\"\negress = [\"e%[1]d\"]\n}\n", i)
		wanted = append(wanted, fmt.Sprintf("e%d.example.org on port 90%02[1]d", i), fmt.Sprintf("KEY%d (from FROM%[1]d) at e%[1]d.example.org", i))
	}
	r := reportOn(load(t, "p.sbx", "policy \"p\" {\n"+text+"}"))
	if folded := render(t, r, report.Text); strings.Contains(folded, "tool21") || !strings.Contains(folded, "--all unfolds") {
		t.Errorf("the text is not folded: %s", folded)
	}
	for format, text := range wholeTexts(t, r) {
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %s", format, want)
			}
		}
	}
}

// exampleOf returns an access that a grant allows unless something else denies it, and the words that name the grant.
func exampleOf(g inventory.Grant) (access, words string) {
	switch g.Kind {
	case "read", "write", "execute":
		names := map[string]string{"./": "the workspace", "~/": "the home directory", "/": "everything under /"}
		if name, special := names[g.Target]; special {
			return "read " + g.Target, name
		}
		return "read " + g.Target, g.Target
	case inventory.Egress:
		return fmt.Sprintf("connect %s:%d", strings.Replace(g.Target, "*", "x", 1), g.Ports[0].First), strings.TrimPrefix(g.Target, "*")
	case inventory.Socket:
		return "connect unix:" + g.Target, g.Target
	case inventory.Listen, inventory.Syscall:
		return string(g.Kind) + " " + g.Target, g.Target
	case inventory.Program:
		return "exec " + g.Target, strings.TrimPrefix(g.Target, "*")
	case inventory.EnvPass:
		return "env " + g.Target, strings.TrimPrefix(g.Target, "*")
	}
	return "", ""
}

func TestEveryGrantOfARandomPolicyIsReported(t *testing.T) {
	policies, tried := randpolicy.Default().Policy(), map[inventory.Kind]int{}
	for seed := range 150 {
		subject := lint.Subject{Policy: policies.Example(seed), File: "p.sbx"}
		decider, texts := subject.Policy.Decider(policy.AssumedLayout()), wholeTexts(t, reportOn(subject, nil))
		for _, g := range inventory.Describe(subject).Grants {
			example, words := exampleOf(g)
			access, err := policy.ParseAccess(example)
			if err != nil {
				continue
			}
			// An entry that a guard cancels, or that another entry covers, need not be named.
			if decision := decider.Decide(access); !decision.ReachesHost() || decision.Rule != g.Rule {
				continue
			}
			tried[g.Kind]++
			for format, text := range texts {
				if !strings.Contains(text, words) {
					t.Errorf("seed %d: %s lacks %s", seed, format, g.Rule)
				}
			}
		}
	}
	if len(tried) < 8 {
		t.Errorf("only these kinds were tried: %v", tried)
	}
}
