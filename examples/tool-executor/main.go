//go:build linux

// Command tool-executor calls one tool as an agent would: JSON in, and JSON out whatever
// happens. It needs only the runner, so it builds with CGO_ENABLED=0.
//
//	sbxc compile examples/tool-executor/tool.sbx -o tool.bundle
//	echo '{"numbers": [1, 2]}' | go run ./examples/tool-executor tool.bundle \
//		python3 -c 'import json, sys; print(sum(json.load(sys.stdin)["numbers"]))'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/sbxc/sbxc/runner"
)

type answer struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Error   string          `json:"error,omitempty"`
	Message string          `json:"message,omitempty"`
}

func main() {
	runner.Init()
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: tool-executor BUNDLE COMMAND [ARG...] < ARGUMENTS.json")
	}
	b, err := runner.Load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	arguments, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var a answer
	if a.Result, err = (Tool{Bundle: b, Command: os.Args[2:]}).Call(ctx, arguments); err != nil {
		a.Error, a.Message = classify(err), err.Error()
	}
	if err := json.NewEncoder(os.Stdout).Encode(a); err != nil {
		log.Fatal(err)
	}
}

// classify tells a model what kind of change might help.
func classify(err error) string {
	switch {
	case errors.As(err, new(*TimeoutError)):
		return "timeout"
	case errors.As(err, new(*QuotaError)):
		return "quota"
	case errors.As(err, new(*DeniedError)):
		return "denied"
	case errors.Is(err, runner.ErrInput):
		return "bad-arguments"
	case errors.Is(err, runner.ErrPoolFull):
		return "busy"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	}
	return "failed"
}
