package policy_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/sbxc/sbxc/policy"
)

// Policies usually come from a file, through package lang. This one is built directly.
func ExampleDecider_Decide() {
	p := &policy.Policy{
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
		Paths: []policy.PathRule{
			{Kind: policy.PathRead, Path: "./"},
			{Kind: policy.PathDeny, Path: "**/.env"},
		},
	}
	decider := p.Decider(policy.AssumedLayout())
	for _, text := range []string{"read ./main.go", "read ./api/.env", "write ./main.go"} {
		access, err := policy.ParseAccess(text)
		if err != nil {
			log.Fatal(err)
		}
		decision := decider.Decide(access)
		fmt.Printf("%s: %s (%s): %s\n", access, decision.Effect, decision.Cause, decision.Reason)
	}
	// Output:
	// read ./main.go: allow (granted): paths.read "./" grants it
	// read ./api/.env: deny (path-deny): paths.deny "**/.env" forbids it
	// write ./main.go: deny (ungranted): no paths.write entry covers it
}

// A proxy decides in three steps: the name, the address that it resolves to, and each request.
func ExampleDecider_Route() {
	p := &policy.Policy{
		Capabilities: []policy.CapabilityRule{{Name: policy.NetworkRead}},
		Egress: []policy.Egress{{
			Name:     "api",
			Protocol: policy.HTTP,
			Hosts:    []policy.HostRule{{Pattern: "api.example.com"}},
			Ports:    []policy.PortRange{{First: 443, Last: 443}},
		}},
	}
	route := p.Decider(policy.AssumedLayout()).Route("api.example.com", 443)
	fmt.Println("connect:", route.Decision.Effect)
	fmt.Println("at a private address:", route.Resolved(netip.MustParseAddr("10.0.0.1")).Decision.Effect)

	public := route.Resolved(netip.MustParseAddr("203.0.113.1"))
	for _, method := range []policy.Method{"GET", "POST"} {
		decision, _ := public.Request(method, "/v1/models")
		fmt.Printf("%s: %s\n", method, decision.Effect)
	}
	// Output:
	// connect: allow
	// at a private address: deny
	// GET: allow
	// POST: deny
}

func ExampleParseAccess() {
	access, err := policy.ParseAccess("post https://API.example.com:443/v1/messages?stream=true")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(access)
	fmt.Println(access.Verb, access.Host, access.Port)
	// Output:
	// POST https://api.example.com/v1/messages
	// request api.example.com 443
}

func ExampleCompare() {
	reading := func(path policy.Path) *policy.Policy {
		return &policy.Policy{
			Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
			Paths:        []policy.PathRule{{Kind: policy.PathRead, Path: path}},
		}
	}
	comparison := policy.Compare(reading("./src"), reading("./"), policy.AssumedLayout())
	fmt.Println(comparison.Verdict())
	for _, change := range comparison.Gained {
		fmt.Println("the new policy can", change.Text)
	}
	// Output:
	// wider
	// the new policy can read ./
}

func ExampleExceeds() {
	boundary := &policy.Policy{Programs: []policy.Program{{Name: "git"}, {Name: "make"}}}
	p := &policy.Policy{Programs: []policy.Program{{Name: "git"}, {Name: "curl"}}}

	// Test Widens and not the length of Gained: it is also true if the search was abandoned.
	if comparison := policy.Exceeds(p, boundary, policy.AssumedLayout()); comparison.Widens() {
		for _, change := range comparison.Gained {
			fmt.Println("exceeds the boundary:", change.Witness)
		}
	}
	// Output:
	// exceeds the boundary: exec curl
}

func ExamplePolicy_Validate() {
	p := &policy.Policy{Name: "build", Paths: []policy.PathRule{{Kind: policy.PathWrite, Path: "./out/"}}}
	for _, problem := range p.Validate() {
		fmt.Println(problem.Message)
	}
	// Output:
	// paths.write "./out/" needs the capability file_write; add "file_write" to the capabilities of policy "build"
}
