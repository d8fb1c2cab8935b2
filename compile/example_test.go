package compile_test

import (
	"fmt"
	"log"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

func ExampleCompile() {
	file, err := lang.Load("../examples/demo.sbx", lang.Options{})
	if err != nil {
		log.Fatal(err)
	}
	b, err := compile.Compile(file.Policies[0])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("filters:", len(b.Seccomp))
	fmt.Println("pids.max:", b.Cgroup.Files["pids.max"])
	// Output:
	// filters: 2
	// pids.max: 256
}

func ExampleFindDrift() {
	b, err := compile.Compile(&policy.Policy{Name: "tool", Isolation: policy.Process})
	if err != nil {
		log.Fatal(err)
	}
	b.Cgroup.Files["memory.max"] = "max"

	drift, err := compile.FindDrift(b)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(drift.Changed)
	// Output: [cgroup.json]
}

func ExampleExport() {
	p := &policy.Policy{Name: "tool", Isolation: policy.Process}
	result, err := compile.Export(p, compile.Docker, export.Options{Workspace: "/srv/app", Home: "/var/lib/app"})
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range result.Files {
		fmt.Println(file.Name)
	}
	fmt.Println("allows more than the policy:", len(result.Gaps) > 0)
	// Unordered output:
	// compose.yaml
	// export.json
	// run.sh
	// seccomp.json
	// allows more than the policy: true
}
