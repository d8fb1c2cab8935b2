package export_test

import (
	"fmt"
	"log"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// An export can allow more than its policy. Check for gaps before you use its files.
func ExampleResult_Unaccepted() {
	p := &policy.Policy{
		Name:         "report",
		Isolation:    policy.Process,
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
		Paths:        []policy.PathRule{{Kind: policy.PathRead, Path: "./data"}},
	}
	result, err := compile.Export(p, compile.OCI, export.Options{Workspace: "/srv/app", Home: "/home/app"})
	if err != nil {
		log.Fatal(err)
	}
	accepted := []export.Feature{export.Sockets, export.Quota(policy.QuotaTimeout)}
	for _, gap := range result.Unaccepted(accepted) {
		fmt.Printf("%s: %s\n", gap.Feature, gap.Witness)
	}
	// Output:
	// links: read ~/.ssh/id_ed25519 through ./data
}
