package live

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// place is a stand-in that a probe needs. Without a path it needs none.
type place struct {
	path string
	// kind is empty where a file or a directory will do.
	kind testbed.Kind
}

// step is a probe, and where its answer goes.
type step struct {
	probe   testbed.Probe
	place   place
	outcome *Outcome
}

// round is the work of one sandbox.
type round struct {
	// standIns has an empty kind for a path that is accessed, and may be a file or a directory.
	standIns map[string]testbed.Kind
	// granted paths must exist, and are directories unless an access says otherwise.
	granted []string
	steps   []step
}

// baseRound lays out what the policy and the stage name, as lint assumes it: whatever
// is granted exists.
func (r *replay) baseRound(job testbed.Job) *round {
	base := &round{standIns: map[string]testbed.Kind{"/proc": testbed.Real, testbed.OwnDir: testbed.Real}}
	need := func(p policy.Path, kind testbed.Kind) {
		if at := (place{r.Layout.Resolve(p), kind}); base.fits(at) {
			base.put(at)
		}
	}
	for name := range job.Borrowed {
		need(policy.Path(name), testbed.Real)
	}
	need("./", testbed.Dir)
	need("~/", testbed.Dir)
	for link := range r.Layout.Links {
		need(policy.Path(path.Dir(link)), testbed.Dir)
	}
	for name := range job.Texts {
		need(policy.Path(name), testbed.File)
	}
	for _, grant := range r.Policy.Grants() {
		switch {
		case grant.Path.IsGlob(), grant.Backing == policy.BackedByRunner:
		case grant.Rights.Has(policy.MayConnect):
			need(grant.Path, testbed.Socket)
		case grant.Backing != policy.BackedByHost || grant.Path.IsFolder() || grant.Rights.Has(policy.MayExecute) && grant.System:
			need(grant.Path, testbed.Dir)
		case grant.System:
			need(policy.Path(path.Dir(r.Layout.Resolve(grant.Path))), testbed.Dir)
		default:
			need(policy.Path(path.Dir(r.Layout.Resolve(grant.Path))), testbed.Dir)
			base.granted = append(base.granted, r.Layout.Resolve(grant.Path))
		}
	}
	for _, guard := range r.Policy.Guards() {
		if fixed, globs := guard.Fixed(); fixed != "" && len(globs) > 0 {
			need(fixed, testbed.Dir)
		} else if fixed != "" {
			need(policy.Path(path.Dir(r.Layout.Resolve(fixed))), testbed.Dir)
		}
	}
	return base
}

func (r *round) clone() *round {
	return &round{standIns: maps.Clone(r.standIns), granted: r.granted}
}

// fits reports whether a stand-in can join those that there are.
func (r *round) fits(p place) bool {
	if p.path == "" {
		return true
	}
	have, taken := r.standIns[p.path]
	if taken && have != p.kind && (have != "" && p.kind != "" || have == testbed.Socket || p.kind == testbed.Socket) {
		return false
	}
	for dir := p.path; dir != "/"; {
		dir = path.Dir(dir)
		if have := r.standIns[dir]; have != "" && have != testbed.Dir {
			return false
		}
	}
	return true
}

func (r *round) put(p place) {
	if p.path == "" {
		return
	}
	r.standIns[p.path] = cmp.Or(r.standIns[p.path], p.kind)
	for dir := p.path; dir != "/"; {
		dir = path.Dir(dir)
		r.standIns[dir] = testbed.Dir
	}
}

func (r *round) add(s step) {
	r.put(s.place)
	r.steps = append(r.steps, s)
}

// complete returns the job of this round.
func (r *round) complete(job testbed.Job) testbed.Job {
	for name, kind := range r.standIns {
		r.standIns[name] = cmp.Or(kind, testbed.File)
	}
	for _, name := range r.granted {
		if at := (place{name, testbed.Dir}); r.fits(at) {
			r.put(at)
		}
	}
	// Deletions go last, the deepest first, so that none takes away another probe's file.
	depth := func(s step) int {
		if s.probe.Access.Verb != policy.Delete {
			return 1 << 20
		}
		return strings.Count(s.place.path, "/")
	}
	slices.SortStableFunc(r.steps, func(a, b step) int { return depth(b) - depth(a) })
	job.StandIns, job.Resolve = r.standIns, map[string][]netip.Addr{}
	var variables []string
	// A name in programs stands for any file of that name on PATH.
	directories := []string{testbed.ProberDir}
	for _, s := range r.steps {
		s.probe.Kind = cmp.Or(s.probe.Kind, r.standIns[s.place.path])
		job.Probes = append(job.Probes, s.probe)
		if s.probe.Access.Verb == policy.ReadEnv {
			variables = append(variables, s.probe.Access.Name+"="+s.probe.Value)
		}
		if dir := path.Dir(s.place.path); s.probe.Kind == testbed.File && !slices.Contains(directories, dir) && !strings.Contains(dir, ":") {
			directories = append(directories, dir)
		}
		for _, v := range s.probe.Visits {
			if _, literal := v.Request.Host.Addr(); !literal && v.Request.Host != policy.Localhost {
				job.Resolve[string(v.Request.Host)] = []netip.Addr{v.Server}
			}
		}
	}
	job.Env = slices.Concat([]string{"NO_PROXY=*"}, variables, job.Env,
		[]string{"HOME=" + job.Layout.Home, "PATH=" + strings.Join(directories, ":"), "XDG_STATE_HOME=" + testbed.StateDir})
	return job
}
