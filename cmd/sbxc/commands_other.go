//go:build !linux

package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sbxc/sbxc/cmd/internal/cli"
)

func becomeInit() {}

// runningCommands returns stand-ins for the commands that need the Linux kernel, which say so.
func runningCommands() (standIns []*cobra.Command) {
	for name, status := range map[string]string{"run": "125", "start": "125", "exec": "125", "ps": "2", "stop": "2", "learn": "125", "mcp": "2", "serve": "2", "session": "125", "changes": "2", "undo": "2", "state": "2", "doctor": "1"} {
		standIns = append(standIns, &cobra.Command{
			Use:                name,
			Short:              "(needs Linux)",
			DisableFlagParsing: true,
			Annotations:        map[string]string{cli.FailureAnnotation: status},
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("%s needs the Linux kernel, and this is %s; check the policy here, and run it on Linux or in a Linux virtual machine", name, runtime.GOOS)
			},
		})
	}
	return standIns
}
