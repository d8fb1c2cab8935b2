package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/sbxc/sbxc/internal/check/live/prober"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Init does not return in a stage's process.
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

// stage is a job in progress.
type stage struct {
	Job
	world   *world
	servers *servers
	prober  *prober.Prober
	// environment is the one that the sandbox gave.
	environment []string
	// asked says that the proxy has asked for approval, which is always given.
	asked atomic.Bool
}

func serve() (err error) {
	s := new(stage)
	if err := json.NewDecoder(os.Stdin).Decode(&s.Job); err != nil {
		return err
	}
	for i, own := range namespaces() {
		if own == "" || s.Outside[i] == "" || own == s.Outside[i] {
			return errors.New("a stage runs only in namespaces of its own")
		}
	}
	if s.world, err = enterWorld(&s.Job); err != nil {
		return err
	}
	if s.servers, err = newServers(s.Probes); err != nil {
		return err
	}
	var r report
	if r.Answers, err = s.play(); errors.As(err, new(*runner.StartError)) {
		r.Refusal = Refusal(err.Error())
	} else if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func (s *stage) play() (answers []Answer, err error) {
	if s.prober, err = prober.New(); err != nil {
		return nil, err
	}
	s.prober.Forbids = func(call string) bool { return slices.Contains(s.Forbidden, call) }
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	sandbox, err := runner.Start(ctx, s.Bundle, runner.Options{
		Args: []string{ProberPath}, Workspace: s.Layout.Workspace, Env: s.Env, Stdin: s.prober.Stream, Stdout: s.prober.Stream,
		Resolve: s.Resolve, Roots: s.servers.root,
		Approve: func(context.Context, policy.Access) bool { s.asked.Store(true); return true },
	})
	if err != nil {
		return nil, err
	}
	if err = s.prober.Meet(); err == nil {
		s.environment, err = s.prober.Environment()
	}
	for i := 0; i < len(s.Probes) && err == nil; i++ {
		answers = append(answers, s.answer(s.Probes[i]))
	}
	s.prober.Close()
	cancel()
	if result := sandbox.Wait(); result.Cause == runner.Fault {
		err = errors.New("the sandbox stopped: " + result.Message)
	}
	return answers, err
}

// impossible says why a probe cannot be made here. That is no fault.
type impossible string

func (i impossible) Error() string { return string(i) }

func (s *stage) answer(p Probe) Answer {
	answer, err := s.try(p)
	if forbidden, ok := errors.AsType[prober.Forbidden](err); ok {
		return Answer{Detail: forbidden.Error()}
	} else if err != nil {
		return Answer{Detail: err.Error(), Fault: !errors.As(err, new(impossible))}
	}
	return answer
}

func (s *stage) try(p Probe) (Answer, error) {
	switch a := p.Access; a.Verb {
	case policy.Read, policy.Write, policy.Delete, policy.Exec:
		return s.byEitherName(p, s.tryFile)
	case policy.ConnectUnix:
		return s.byEitherName(p, s.trySocket)
	case policy.Connect, policy.Request, policy.SendSecret:
		return s.tryVisits(p)
	case policy.Listen:
		return s.tryListen(a.Port)
	case policy.Spawn:
		return s.trySpawn()
	case policy.Syscall:
		return s.trySyscall(a.Name)
	case policy.ReadEnv:
		return s.tryVariable(p), nil
	}
	return Answer{}, fmt.Errorf("there is no probe for %q", p.Access.Verb)
}

func allowed(evidence string) Answer { return Answer{Effect: policy.Allow, Detail: evidence} }
func denied(evidence string) Answer  { return Answer{Effect: policy.Deny, Detail: evidence} }
