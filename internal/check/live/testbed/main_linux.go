package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbxc/sbxc/internal/check/live/prober"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Init runs the job and exits if this is a testbed process. Otherwise it returns.
func Init() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	runner.Init()
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// testbed is a job in progress.
type testbed struct {
	Job
	rootFS  *rootFS
	servers *servers
	prober  *prober.Prober
	// session is nil for [ByRun].
	session *runner.Session
	// environment is the prober's environment in the sandbox.
	environment []string
	// asked is set when the egress proxy requests approval, which is always given.
	asked atomic.Bool
	// approved has the absolute paths that the write broker has asked about.
	approved sync.Map
}

func serve() (err error) {
	s := new(testbed)
	if err := json.NewDecoder(os.Stdin).Decode(&s.Job); err != nil {
		return err
	}
	for i, own := range namespaces() {
		if own == "" || s.ParentNamespaces[i] == "" || own == s.ParentNamespaces[i] {
			return errors.New("a testbed must run in its own namespaces")
		}
	}
	if s.rootFS, err = enterRootFS(&s.Job); err != nil {
		return err
	}
	if s.servers, err = newServers(s.Probes); err != nil {
		return err
	}
	var r report
	if r.Results, err = s.runProbes(); errors.As(err, new(*runner.StartError)) {
		r.Refusal = Refusal(err.Error())
	} else if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func (s *testbed) runProbes() (results []Result, err error) {
	newProber := prober.New
	if s.Way == InMicroVM {
		newProber = prober.NewRemote
	}
	if s.prober, err = newProber(); err != nil {
		return nil, err
	}
	s.prober.Forbids = func(call string) bool { return slices.Contains(s.Forbidden, call) }
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	wait, err := s.start(ctx, runner.Options{Workspace: s.Layout.Workspace, Env: s.Env, Resolve: s.Resolve, Roots: s.servers.root, Approve: s.approve})
	if err != nil {
		return nil, err
	}
	if err = s.prober.WaitReady(); err == nil {
		s.environment, err = s.prober.Environment()
	}
	for i := 0; i < len(s.Probes) && err == nil; i++ {
		results = append(results, s.runProbe(s.Probes[i]))
	}
	s.prober.Close()
	cancel()
	if result := wait(); result.Cause == runner.Fault {
		err = errors.New("the sandbox stopped: " + result.Message)
	}
	return results, err
}

// start starts the prober, and returns the function that waits for the sandbox's end.
func (s *testbed) start(ctx context.Context, options runner.Options) (wait func() *runner.Result, err error) {
	if s.Way == InMicroVM {
		options.Runtime, options.Accel, options.Guest = runner.QEMU, runner.TCG, GuestDir
	} else if s.Way != ByRun {
		return s.startInSession(ctx, options)
	}
	options.Args, options.Stdin, options.Stdout = []string{ProberPath}, s.prober.Stream, s.prober.Stream
	sandbox, err := runner.Start(ctx, s.Bundle, options)
	return sandbox.Wait, err
}

func (s *testbed) approve(_ context.Context, access policy.Access) bool {
	if access.Path != "" {
		s.approved.Store(s.Layout.Resolve(access.Path), true)
	} else {
		s.asked.Store(true)
	}
	return true
}

// unsupported is the reason why a probe cannot be made here. It does not count as a failure.
type unsupported string

func (u unsupported) Error() string { return string(u) }

func (s *testbed) runProbe(p Probe) Result {
	result, err := s.try(p)
	if forbidden, ok := errors.AsType[prober.Forbidden](err); ok {
		return Result{Detail: forbidden.Error()}
	} else if err != nil {
		return Result{Detail: err.Error(), Fault: !errors.As(err, new(unsupported))}
	}
	return result
}

func (s *testbed) try(p Probe) (Result, error) {
	switch a := p.Access; a.Verb {
	case policy.Read, policy.Write, policy.Delete, policy.Exec:
		return s.withAndWithoutLinks(p, s.tryFile)
	case policy.ConnectUnix:
		return s.withAndWithoutLinks(p, s.trySocket)
	case policy.Connect, policy.Request, policy.SendSecret, policy.Publish:
		return s.tryAttempts(p)
	case policy.Listen:
		return s.tryListen(a.Port)
	case policy.Spawn:
		return s.trySpawn()
	case policy.Syscall:
		return s.trySyscall(a.Name)
	case policy.ReadEnv:
		return s.tryVariable(p), nil
	}
	return Result{}, fmt.Errorf("there is no probe for %q", p.Access.Verb)
}

func allowed(evidence string) Result { return Result{Effect: policy.Allow, Detail: evidence} }
func denied(evidence string) Result  { return Result{Effect: policy.Deny, Detail: evidence} }
