//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Tool is a program that reads JSON on its standard input and prints JSON. Each call
// gets a new sandbox, and any number may be under way at once.
type Tool struct {
	Bundle  *bundle.Bundle
	Command []string
}

// TimeoutError is a call that ran out of the policy's time.
type TimeoutError struct{ Message string }

func (e *TimeoutError) Error() string { return e.Message }

// QuotaError is a call that was stopped at another quota.
type QuotaError struct {
	Quota   policy.QuotaName
	Message string
}

func (e *QuotaError) Error() string { return e.Message }

// DeniedError is a call that failed after the sandbox refused it something.
type DeniedError struct{ Denials []runner.Denial }

func (e *DeniedError) Error() string {
	return "denied: " + e.Denials[0].String()
}

// Call runs the tool. Beside the errors above it gives the context's, and a
// [*runner.StartError], which may wrap [runner.ErrInput] or [runner.ErrPoolFull].
func (t Tool) Call(ctx context.Context, arguments json.RawMessage) (json.RawMessage, error) {
	// The policy's quota.output keeps these from growing without bound.
	var stdout, stderr bytes.Buffer
	result, err := runner.Run(ctx, t.Bundle, runner.Options{Args: t.Command, Stdin: bytes.NewReader(arguments), Stdout: &stdout, Stderr: &stderr})
	switch {
	case err != nil:
		return nil, err
	case result.Cause == runner.Cancelled:
		return nil, ctx.Err()
	case result.Cause == runner.TimedOut:
		return nil, &TimeoutError{result.Message}
	case result.Cause == runner.OverQuota:
		return nil, &QuotaError{result.Quota, result.Message}
	case result.Exit != 0 && len(result.Denials) > 0:
		return nil, &DeniedError{result.Denials}
	case result.Exit != 0:
		return nil, fmt.Errorf("the tool failed with status %d: %s", result.Exit, strings.TrimSpace(result.Message+" "+stderr.String()))
	case !json.Valid(stdout.Bytes()):
		return nil, fmt.Errorf("the tool printed no JSON, but %.80q", stdout.String())
	}
	return stdout.Bytes(), nil
}
