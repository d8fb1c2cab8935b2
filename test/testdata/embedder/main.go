// Command embedder runs a command under a bundle, through the runner alone.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sbxc/sbxc/runner"
)

func main() {
	if os.Getenv("FORGET_INIT") == "" {
		runner.Init()
	}
	var result *runner.Result
	b, err := runner.Load(os.Args[1])
	if err == nil {
		result, err = runner.Run(context.Background(), b, runner.Options{Args: os.Args[2:], Stdout: os.Stdout, Stderr: os.Stderr})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(runner.ExitRefused)
	}
	os.Exit(result.Exit)
}
