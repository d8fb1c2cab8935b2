package bundle_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

func ExampleRead() {
	dir, err := os.MkdirTemp("", "bundle")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	original, err := compile.Compile(&policy.Policy{Name: "tool", Isolation: policy.Process})
	if err != nil {
		log.Fatal(err)
	}
	if err := original.Write(dir); err != nil {
		log.Fatal(err)
	}

	b, err := bundle.Read(dir)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("policy:", b.Manifest.Policy.Name)
	fmt.Println("same digest:", b.Digest() == original.Digest())

	if err := os.WriteFile(filepath.Join(dir, "cgroup.json"), []byte("{}"), 0o644); err != nil {
		log.Fatal(err)
	}
	_, err = bundle.Read(dir)
	fmt.Println("edit detected:", errors.Is(err, bundle.ErrAltered))
	// Output:
	// policy: tool
	// same digest: true
	// edit detected: true
}
