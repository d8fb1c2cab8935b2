package gate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"time"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Request is the arguments and flags of sbxc lint. An empty name means that the flag was not given.
type Request struct {
	Paths                  []string
	Vars                   map[string]string
	VarFiles               []string
	Base, Boundary, Config string
	// FailOn is nil if the flag was not given.
	FailOn *lint.Severity
	// Warnings receives the warnings about bundles and variables.
	Warnings io.Writer

	// Source replaces the disk for policy files, if it is set.
	Source lang.Source
	// Dir replaces the working directory as the start of the search for a configuration.
	Dir string
	// Partial means that the paths are only some of those that the variables are meant for.
	Partial bool
}

// run is the state of one [Run].
type run struct {
	Request
	out *Outcome
	// config judges the policies. proposed is the working tree's, which differs only with a base. It is nil if it does not load.
	config, proposed *config.Config
	// revision and history are nil without a base.
	revision *gitrev.Revision
	history  *history
	boundary *policy.Policy
	today    time.Time

	environments []*environment
	// fileValues are the values in the variable files.
	fileValues lang.Values
	// refs are the policy files that the arguments name, and bundles the bundles' policies.
	refs    []string
	bundles []member
	// declared has the variables of the files that have loaded.
	declared map[string]bool
	// templates is true for the files that are templates under every environment so far.
	templates map[string]bool
	// reported has the load errors so far, since environments and children repeat them.
	reported map[LoadError]bool
}

func newRun(request Request) *run {
	return &run{
		Request: request, out: &Outcome{Sources: map[string][]byte{}, Base: request.Base, Threshold: lint.High},
		today: time.Now().UTC(), declared: map[string]bool{}, templates: map[string]bool{}, reported: map[LoadError]bool{},
	}
}

// Run checks the policies. A file that does not load is part of the outcome, and not an error.
func Run(request Request) (*Outcome, error) {
	r := newRun(request)
	if r.Base != "" {
		path, _ := lang.SplitRef(r.Paths[0])
		revision, err := gitrev.OpenFor(path, r.Base)
		if err != nil {
			return nil, err
		}
		defer revision.Close()
		r.revision = revision
	}
	if err := r.prepare(); err != nil {
		return r.stopped(err)
	}
	// Most of what a large set allocates stays live, so frequent collections would free little.
	if len(r.refs) > 100 {
		debug.SetGCPercent(400)
	}
	all := newLedger()
	for _, env := range r.environments {
		r.check(env, all)
	}
	all.narrowEnvironments()
	r.groupExcess(all)
	if err := r.checkVariableNames(); err != nil {
		return nil, err
	}
	if r.revision != nil {
		r.group(all)
		r.out.Deleted = r.history.deleted()
		if err := r.reportRelaxations(); err != nil {
			return r.stopped(err)
		}
	}
	r.out.Results, r.out.Templates = all.results(), r.templateFiles()
	return r.out, nil
}

// prepare reads everything but the policy files.
func (r *run) prepare() (err error) {
	if err := r.readConfig(); err != nil {
		return err
	}
	r.out.Rules, r.out.Config, r.out.Boundary = r.config.Rules(), r.config.Path, cmp.Or(r.Boundary, r.config.Boundary)
	r.out.Threshold = *cmp.Or(r.FailOn, &r.config.FailOn)
	if err := r.listEnvironments(); err != nil {
		return err
	}
	if r.out.Boundary != "" {
		if r.boundary, err = gitrev.Boundary(r.revision, r.out.Boundary); err != nil {
			return err
		}
	}
	r.out.BoundaryPolicy, r.out.ConfigText = r.boundary, r.config.Text
	if err := r.findPolicies(); err != nil || r.revision == nil {
		return err
	}
	r.history, err = r.readHistory()
	return err
}

// stopped ends a run early. An error that has a position gets a report too, which can show it at its line.
func (r *run) stopped(err error) (*Outcome, error) {
	if _, located := errors.AsType[lang.Diagnostics](err); !located {
		return nil, err
	}
	r.fail("", err)
	return r.out, nil
}

// check lints every policy under one environment.
func (r *run) check(env *environment, all *ledger) {
	members := r.load(env)
	if r.revision != nil {
		r.loadBases(members)
	}
	if env.defaults {
		members = slices.DeleteFunc(members, func(m *member) bool { return all.covers(m) })
	}
	subjects := make([]lint.Subject, len(members))
	for i, m := range members {
		subjects[i] = m.Subject
	}
	results := lint.Check(subjects, lint.Options{Today: r.today, Config: &r.config.Lint})
	causes := make([]map[string]cause, len(members))
	parallel.For(len(members), func(i int) { causes[i] = r.history.causes(members[i], &results[i]) })
	for i, m := range members {
		if !all.covers(m) {
			r.out.Variants = append(r.out.Variants, Variant{m.ref(), env.name, m.Policy})
		}
		all.add(m, &results[i], causes[i])
	}
}

func (r *run) warn(message string) { fmt.Fprintln(r.Warnings, "sbxc: warning:", plain.Line(message)) }
