//go:build linux

// Command embedder is the smallest program that launches through the Go API. For each
// line on its standard input it runs true in a bundle, and prints the nanoseconds taken.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/sbxc/sbxc/runner"
)

func main() {
	runner.Init()
	if len(os.Args) != 2 {
		log.Fatal("usage: embedder BUNDLE")
	}
	b, err := runner.Load(os.Args[1])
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
		fmt.Println(time.Since(start).Nanoseconds())
	}
}
