//go:build linux

// Command bench compares sbxc with bubblewrap, runc, sandbox-runtime and ripgrep. The
// commands of a row are interleaved, so that a change in the machine's load affects them
// equally. make bench installs the other tools and runs it.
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
	measure func(*benchEnv) error
	// everyUser rows are measured again as an ordinary user when root runs them.
	everyUser bool
}

var rows = []row{
	{"start", startOnly, false},
	{"launch", launchFilesOnly, true},
	{"agent", launchForAgent, true},
	{"exec", execInSession, true},
	{"peers", launchAgainstPeers, true},
	{"policy", launchFromSource, true},
	{"api", launchThroughAPI, true},
	{"masks", launchWithMasks, false},
	{"build", build, false},
	{"git", gitStatus, false},
	{"npm", npmInstall, false},
	{"extract", extract, true},
	{"modules", launchWithDependencies, false},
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
	if len(os.Args) > 2 && os.Args[1] == workloadArg {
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
	flag.StringVar(&o.slim, "sbxc-run", "", "the sbxc-run `binary` to measure")
	flag.StringVar(&o.srt, "srt", "", "the `directory` whose node_modules contains sandbox-runtime")
	flag.StringVar(&o.site, "site", "", "the `directory` of a Node project with its lock file, and npm's cache in .npm")
	flag.StringVar(&o.parent, "in", "", "the `directory` to work in (default: /var/cache for root, else the user's cache)")
	flag.Float64Var(&o.effort, "effort", 1, "multiplies the number of rounds")
	picked := flag.String("rows", names(rows), "the `rows` to measure")
	flag.Parse()
	if o.sbxc == "" || o.slim == "" || o.srt == "" {
		return errors.New("-sbxc, -sbxc-run and -srt are required; make bench passes them")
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
	s, err := newBenchEnv(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(s.measure(chosen), s.remove())
}

func (s *benchEnv) measure(chosen []row) error {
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
