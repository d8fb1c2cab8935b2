package lint_test

import (
	"fmt"
	"log"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// mustLoad returns the first policy of a file.
func mustLoad(path string) *policy.Policy {
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		log.Fatal(err)
	}
	return file.Policies[0]
}

func ExampleCheck() {
	const path = "../testdata/policies/careless.sbx"
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		log.Fatal(err)
	}
	result := lint.Check([]lint.Subject{{Policy: file.Policies[0], File: path}}, lint.Options{})[0]

	fmt.Println("grade:", result.Grade, "fails:", result.Fails(lint.High))
	for _, f := range result.Findings {
		if f.Severity == lint.Critical {
			fmt.Printf("line %d: %s: %s\n", f.Line, f.Rule, f.Witness)
		}
	}
	// Output:
	// grade: critical fails: true
	// line 6: secret-exfiltration: read ~/.ssh/id_ed25519
	// line 7: secret-exfiltration: read ./.env
	// line 7: host-executed-write: write ./.git/hooks/pre-commit
	// line 16: container-socket: connect unix:/run/docker.sock
}

// With a base, every access that the policy has gained is a finding.
func ExampleCheck_base() {
	before, after := mustLoad("../examples/demo.sbx"), mustLoad("../examples/demo.sbx")
	after.Paths = append(after.Paths, policy.PathRule{Kind: policy.PathRead, Path: "/srv/reports"})

	subject := lint.Subject{Policy: after, File: "demo.sbx", Base: &lint.Base{Policy: before}}
	result := lint.Check([]lint.Subject{subject}, lint.Options{})[0]

	fmt.Println(result.Change.Verdict)
	fmt.Println(result.Findings[0].Waiver)
	// Output:
	// wider
	// waive "access-widened" {
	//   match  = "read /srv/reports"
	//   reason = "Say why this is needed."
	// }
}

// With a boundary, every access that the boundary does not allow is a critical finding.
func ExampleCheck_boundary() {
	p := mustLoad("../examples/coding-agent.sbx")
	p.Paths = append(p.Paths, policy.PathRule{Kind: policy.PathRead, Path: "/srv/reports"})

	subject := lint.Subject{Policy: p, File: "coding-agent.sbx", Boundary: mustLoad("../examples/company-boundary.sbx")}
	worst := lint.Check([]lint.Subject{subject}, lint.Options{})[0].Findings[0]

	fmt.Printf("%s %s: %s\n", worst.Severity, worst.Rule, worst.Match)
	// Output:
	// critical boundary-exceeded: read /srv/reports
}

func ExampleRadius() {
	subject := lint.Subject{Policy: mustLoad("../examples/demo.sbx"), File: "demo.sbx"}
	radius := lint.Check([]lint.Subject{subject}, lint.Options{})[0].Radius

	for _, statement := range radius.Cannot {
		if statement.Area == lint.Network {
			fmt.Printf("It cannot %s, for example: %s\n", statement.Text, statement.Witness)
		}
	}
	// Output:
	// It cannot use the network or resolve a host name, for example: connect example.org:443
}

func ExampleRules() {
	rule := lint.Rules()[0]
	fmt.Printf("%s (%s): %s\n", rule.Name, rule.Severity, rule.Summary)
	// Output:
	// secret-exfiltration (critical): The workload can read a credential store and send data out.
}
