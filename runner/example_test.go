package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

func TestMain(m *testing.M) {
	runner.Init()
	m.Run()
}

// project compiles a policy, and makes a home directory and a workspace with two files. A
// program would call runner.Load on the output of sbxc compile.
func project(body string) (*bundle.Bundle, runner.Options, func()) {
	home, err := os.MkdirTemp("", "example")
	check(err)
	workspace, file := filepath.Join(home, "project"), filepath.Join(home, "sandbox.sbx")
	check(errors.Join(
		os.Mkdir(workspace, 0o755),
		os.WriteFile(filepath.Join(workspace, "notes.txt"), []byte("apples\n"), 0o644),
		os.WriteFile(filepath.Join(workspace, "key.pem"), []byte("private\n"), 0o600),
		os.WriteFile(file, []byte("policy \"example\" {\n"+body+"\n}\n"), 0o644),
	))
	source, err := lang.Load(file, lang.Options{})
	check(err)
	b, err := compile.ForLaunch(source.Policies[0])
	check(err)
	return b, runner.Options{Workspace: workspace, Env: []string{"HOME=" + home, "PATH=/usr/bin:/bin"}}, func() { check(os.RemoveAll(home)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

const readNotes = `capabilities = ["file_read"]
paths { read = ["./notes.txt"] }`

func ExampleRun() {
	b, options, remove := project(readNotes)
	defer remove()

	options.Stdout = os.Stdout
	for _, file := range []string{"notes.txt", "key.pem"} {
		options.Args = []string{"cat", file}
		result, err := runner.Run(context.Background(), b, options)
		check(err)
		fmt.Println(file, "gives status", result.Exit)
	}
	// Output:
	// apples
	// notes.txt gives status 0
	// key.pem gives status 1
}

func ExampleStart() {
	b, options, remove := project("")
	defer remove()

	options.Args = []string{"sleep", "60"}
	sandbox, err := runner.Start(context.Background(), b, options)
	check(err)
	sandbox.Signal(syscall.SIGTERM)
	result := sandbox.Wait()
	fmt.Println(result.Cause, result.Exit)
	// Output: signal 143
}

func ExampleStartError() {
	b, options, remove := project(`programs = ["cat"]`)
	defer remove()

	options.Args = []string{"ls"}
	_, err := runner.Run(context.Background(), b, options)
	if failed, ok := errors.AsType[*runner.StartError](err); ok {
		fmt.Println(failed.Cause, failed.Exit())
	}
	// Output: not-permitted 126
}

func ExampleResolve() {
	b, options, remove := project(readNotes)
	defer remove()

	resolution, err := runner.Resolve(b, options)
	check(err)
	for _, path := range []policy.Path{"./notes.txt", "./key.pem"} {
		fmt.Println(path, resolution.Decider.Decide(policy.Access{Verb: policy.Read, Path: path}).Effect)
	}
	// Output:
	// ./notes.txt allow
	// ./key.pem deny
}

// Admit checks the resolution that the run enforces, here against a boundary.
func ExampleResolution_ResolveBoundary() {
	b, options, remove := project(readNotes)
	defer remove()
	boundary := &policy.Policy{Name: "no files"}

	options.Args = []string{"cat", "notes.txt"}
	options.Admit = func(resolution *runner.Resolution) error {
		limit, layout := resolution.ResolveBoundary(boundary)
		if policy.Exceeds(b.Manifest.Policy, limit, layout).Widens() {
			return errors.New("the policy exceeds its boundary")
		}
		return nil
	}
	_, err := runner.Run(context.Background(), b, options)
	fmt.Println(err)
	// Output: the policy exceeds its boundary
}

func ExampleRedact() {
	fmt.Println(runner.Redact("token: ghp_" + strings.Repeat("a1B2c3D4e5F6g7H8i9", 2)))
	// Output: token: [REDACTED]
}
