package firewall_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/firewall"
)

func ExampleExport() {
	p := &policy.Policy{
		Name:         "uploader",
		Isolation:    policy.Process,
		Capabilities: []policy.CapabilityRule{{Name: policy.NetworkRead}, {Name: policy.NetworkWrite}},
		Egress: []policy.Egress{{
			Name:     "storage",
			Protocol: policy.TCP,
			Hosts:    []policy.HostRule{{Pattern: "203.0.113.0/24"}},
			Ports:    []policy.PortRange{{First: 443, Last: 443}},
		}},
	}
	result, err := firewall.Export(p, export.Options{})
	if err != nil {
		log.Fatal(err)
	}
	file := result.Files[0]
	fmt.Println(file.Name)
	for line := range strings.Lines(string(file.Content)) {
		if strings.Contains(line, "dport") || strings.Contains(line, "203.0.113.") {
			fmt.Println(strings.TrimSpace(line))
		}
	}
	// Output:
	// ruleset.nft
	// tcp dport { 443 } ip daddr {
	// 203.0.113.0/24
}
