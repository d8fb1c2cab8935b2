//go:build linux

// Command check-and-run takes a policy from its text to a running sandbox, and refuses
// one that lint objects to. Compiling needs cgo and libseccomp.
//
//	go run ./examples/check-and-run examples/untrusted-snippet.sbx python3 -c 'print(6 * 7)'
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/runner"
)

func main() {
	runner.Init()
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: check-and-run POLICY COMMAND [ARG...]")
	}
	result, err := checkAndRun(context.Background(), os.Args[1], os.Args[2:])
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("status %d (%s) after %s", result.Exit, result.Cause, result.Usage.Wall)
	os.Exit(result.Exit)
}

func checkAndRun(ctx context.Context, ref string, command []string) (*runner.Result, error) {
	path, name := lang.SplitRef(ref)
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		return nil, err
	}
	p, err := file.Policy(name)
	if err != nil {
		return nil, err
	}
	if report := lint.Check([]lint.Subject{{Policy: p, File: path}}, lint.Options{})[0]; report.Fails(lint.High) {
		return nil, fmt.Errorf("lint grades %s %s; see sbxc lint", path, report.Grade)
	}
	b, err := compile.ForLaunch(p)
	if err != nil {
		return nil, err
	}
	return runner.Run(ctx, b, runner.Options{
		Args: command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Protect: file.Files,
		Notify: func(e runner.Event) {
			if e.Kind == runner.Denied || e.Kind == runner.Warning {
				log.Printf("%s: %q", e.Kind, e.Message)
			}
		},
	})
}
