//go:build linux

// Command bench measures sbxc beside bubblewrap, runc, sandbox-runtime and ripgrep.
// The contenders of a row take turns, so that a change in the machine's load falls on
// all alike. make bench installs the peers and calls it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// row is one thing to measure.
type row struct {
	name    string
	measure func(*site) error
	// everyUser rows are measured again as an ordinary user when root runs them.
	everyUser bool
}

var rows = []row{
	{"launch", launchFilesOnly, true},
	{"egress", launchWithEgress, true},
	{"peers", launchBesidePeers, true},
	{"policy", launchFromSource, true},
	{"api", launchThroughAPI, true},
	{"build", build, false},
	{"git", gitStatus, false},
	{"tls", throughput, false},
	{"connect", newConnection, false},
	{"request", inspectedRequest, false},
	{"glob", globOverTree, false},
	{"memory", idleMemory, false},
}

func names(rows []row) string {
	var list []string
	for _, r := range rows {
		list = append(list, r.name)
	}
	return strings.Join(list, ",")
}

func main() {
	do := bench
	if len(os.Args) > 2 && os.Args[1] == workloadWord {
		do = func() error { return workload(os.Args[2], os.Args[3:]) }
	}
	if err := do(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func bench() error {
	var o options
	flag.StringVar(&o.sbxc, "sbxc", "", "the sbxc `binary` to measure")
	flag.StringVar(&o.srt, "srt", "", "the `directory` whose node_modules holds sandbox-runtime")
	flag.StringVar(&o.parent, "in", "", "the `directory` to work beneath (default: /var/cache for root, else the user's cache)")
	flag.Float64Var(&o.effort, "effort", 1, "multiplies the number of rounds")
	picked := flag.String("rows", names(rows), "the `rows` to measure")
	flag.Parse()
	if o.sbxc == "" || o.srt == "" {
		return errors.New("-sbxc and -srt are needed; make bench gives both")
	}
	var chosen []row
	for name := range strings.SplitSeq(*picked, ",") {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
		if i < 0 {
			return fmt.Errorf("there is no row %q; the rows are %s", name, names(rows))
		}
		chosen = append(chosen, rows[i])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := newSite(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(s.measure(chosen), s.remove())
}

func (s *site) measure(chosen []row) error {
	if err := s.describe(); err != nil {
		return err
	}
	var failures []error
	for _, r := range chosen {
		s.row = r.name
		if err := r.measure(s); err != nil {
			fmt.Printf("%-8s not measured\n", r.name)
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		if s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
	}
	again := slices.DeleteFunc(slices.Clone(chosen), func(r row) bool { return !r.everyUser })
	if os.Geteuid() == 0 && len(again) > 0 {
		fmt.Println()
		failures = append(failures, s.asOrdinaryUser(again))
	}
	return errors.Join(failures...)
}
