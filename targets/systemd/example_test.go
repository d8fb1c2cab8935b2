package systemd_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/systemd"
)

func ExampleExport() {
	p := &policy.Policy{
		Name:         "report",
		Isolation:    policy.Process,
		Capabilities: []policy.CapabilityRule{{Name: policy.FileRead}},
		Paths:        []policy.PathRule{{Kind: policy.PathRead, Path: "./data"}},
	}
	result, err := systemd.Export(p, export.Options{Workspace: "/srv/app", Home: "/home/app"})
	if err != nil {
		log.Fatal(err)
	}
	file := result.Files[0]
	fmt.Println(file.Name)
	for line := range strings.Lines(string(file.Content)) {
		if strings.Contains(line, "/srv/app/data") {
			fmt.Println(strings.TrimSpace(line))
		}
	}
	// Output:
	// sbxc.conf
	// BindReadOnlyPaths=-/srv/app/data
	// NoExecPaths=-/srv/app/data
}
