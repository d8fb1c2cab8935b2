package kubernetes_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/kubernetes"
)

func ExampleExport() {
	p := &policy.Policy{
		Name:         "report",
		Isolation:    policy.Process,
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
		Paths:        []policy.PathRule{{Kind: policy.PathRead, Path: "./data"}},
	}
	result, err := kubernetes.Export(p, export.Options{Image: "registry.example.com/report:1", Claim: "work"})
	if err != nil {
		log.Fatal(err)
	}
	file := result.Files[0]
	fmt.Println(file.Name)
	for line := range strings.Lines(string(file.Content)) {
		if strings.HasPrefix(line, "kind:") || strings.Contains(line, "claimName:") {
			fmt.Println(strings.TrimSpace(line))
		}
	}
	// Output:
	// job.yaml
	// kind: "NetworkPolicy"
	// kind: "Job"
	// claimName: "work"
}
