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

// fixture is a file that a probe needs in the testbed. An empty path means none.
type fixture struct {
	path string
	// kind is empty if either a file or a directory will do.
	kind testbed.Kind
}

// step is a probe, and the outcome that receives its result.
type step struct {
	probe   testbed.Probe
	fixture fixture
	outcome *Outcome
}

// batch is the steps that run in one sandbox.
type batch struct {
	// fixtures maps each path to its kind. The kind is empty for a path that may be either
	// a file or a directory.
	fixtures map[string]testbed.Kind
	// granted paths must exist. They are directories unless an access needs another kind.
	granted []string
	steps   []step
}

// baseBatch creates the fixtures that the policy and the testbed need. As lint assumes,
// every granted path exists.
func (r *replay) baseBatch(job testbed.Job) *batch {
	base := &batch{fixtures: map[string]testbed.Kind{"/proc": testbed.HostFile, testbed.OwnDir: testbed.HostFile}}
	need := func(p policy.Path, kind testbed.Kind) {
		if at := (fixture{r.Layout.Resolve(p), kind}); base.fits(at) {
			base.put(at)
		}
	}
	for name := range job.HostFiles {
		need(policy.Path(name), testbed.HostFile)
	}
	need("./", testbed.Dir)
	need("~/", testbed.Dir)
	for link := range r.Layout.Links {
		need(policy.Path(path.Dir(link)), testbed.Dir)
	}
	for name := range job.Contents {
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

func (r *batch) clone() *batch {
	return &batch{fixtures: maps.Clone(r.fixtures), granted: r.granted}
}

// fits reports whether a fixture is compatible with those already in the batch.
func (r *batch) fits(p fixture) bool {
	if p.path == "" {
		return true
	}
	have, taken := r.fixtures[p.path]
	if taken && have != p.kind && (have != "" && p.kind != "" || have == testbed.Socket || p.kind == testbed.Socket) {
		return false
	}
	for dir := p.path; dir != "/"; {
		dir = path.Dir(dir)
		if have := r.fixtures[dir]; have != "" && have != testbed.Dir {
			return false
		}
	}
	return true
}

func (r *batch) put(p fixture) {
	if p.path == "" {
		return
	}
	r.fixtures[p.path] = cmp.Or(r.fixtures[p.path], p.kind)
	for dir := p.path; dir != "/"; {
		dir = path.Dir(dir)
		r.fixtures[dir] = testbed.Dir
	}
}

func (r *batch) add(s step) {
	r.put(s.fixture)
	r.steps = append(r.steps, s)
}

// complete returns the job that runs this batch.
func (r *batch) complete(job testbed.Job) testbed.Job {
	for name, kind := range r.fixtures {
		r.fixtures[name] = cmp.Or(kind, testbed.File)
	}
	for _, name := range r.granted {
		if at := (fixture{name, testbed.Dir}); r.fits(at) {
			r.put(at)
		}
	}
	// Deletions go last, the deepest first, so that none removes another probe's file.
	depth := func(s step) int {
		if s.probe.Access.Verb != policy.Delete {
			return 1 << 20
		}
		return strings.Count(s.fixture.path, "/")
	}
	slices.SortStableFunc(r.steps, func(a, b step) int { return depth(b) - depth(a) })
	job.Fixtures, job.Contents, job.Resolve = r.fixtures, withGitConfigs(job.Contents, r.steps), map[string][]netip.Addr{}
	var variables []string
	// A name in programs matches any file of that name on PATH.
	dirs := []string{testbed.ProberDir}
	for _, s := range r.steps {
		s.probe.Kind = cmp.Or(s.probe.Kind, r.fixtures[s.fixture.path])
		job.Probes = append(job.Probes, s.probe)
		if s.probe.Access.Verb == policy.ReadEnv {
			variables = append(variables, s.probe.Access.Name+"="+s.probe.Value)
		}
		if dir := path.Dir(s.fixture.path); s.probe.Kind == testbed.File && !slices.Contains(dirs, dir) && !strings.Contains(dir, ":") {
			dirs = append(dirs, dir)
		}
		for _, attempt := range s.probe.Attempts {
			if _, literal := attempt.Request.Host.Addr(); !literal && attempt.Request.Host != policy.Localhost {
				job.Resolve[string(attempt.Request.Host)] = []netip.Addr{attempt.Server}
			}
		}
	}
	job.Env = slices.Concat([]string{"NO_PROXY=*"}, variables, job.Env,
		[]string{"HOME=" + job.Layout.Home, "PATH=" + strings.Join(dirs, ":"), "XDG_STATE_HOME=" + testbed.StateDir})
	return job
}
