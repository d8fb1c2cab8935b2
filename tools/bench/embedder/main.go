//go:build linux

// Command embedder is the smallest program that launches through the Go API. For each
// line on its standard input it runs true in a bundle, and prints the nanoseconds taken.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/sbxc/sbxc/runner"
	"github.com/sbxc/sbxc/runner/warm"
)

func main() {
	runner.Init()
	ahead := flag.Bool("warm", false, "start each sandbox's init ahead of its run")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: embedder [-warm] BUNDLE")
	}
	b, err := runner.Load(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		start := time.Now()
		result, err := runner.Run(context.Background(), b, runner.Options{Args: []string{"true"}})
		if err != nil {
			log.Fatal(err)
		}
		if result.Exit != 0 {
			log.Fatalf("true ended with %d: %s", result.Exit, result.Message)
		}
		taken := time.Since(start)
		if *ahead {
			warm.Start()
			// The next trial may be another program's, which init's start must not slow.
			time.Sleep(20 * time.Millisecond)
		}
		fmt.Println(taken.Nanoseconds())
	}
}
