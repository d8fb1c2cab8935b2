package live

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// step returns the probe for an access, or the reason why there is none.
func (r *replay) step(o *Outcome) (s step, why string) {
	s = step{probe: testbed.Probe{Access: o.Access}, outcome: o}
	switch a := o.Access; a.Verb {
	case policy.Read, policy.Write, policy.Delete, policy.Exec, policy.ConnectUnix:
		why = r.chooseFixture(&s)
	case policy.Connect, policy.Request, policy.SendSecret, policy.Publish:
		s.probe.Value = r.secretMarker(a.Name)
		if s.probe.Attempts, why = r.attempts(a); why == "" && o.Decision.Effect == policy.Allow && !slices.ContainsFunc(s.probe.Attempts, r.needsNoApproval(a)) {
			why = "every request that could test it needs approval under another rule"
		}
	case policy.ReadEnv:
		s.probe.Value = r.callerValue(a.Name)
	case policy.Syscall:
		if o.Decision.Cause == policy.CauseIOUring {
			why = "it is allowed only through io_uring, which the prober does not use"
		}
	}
	return s, why
}

// callerValue returns a string that appears only in the caller's value of a variable.
func (r *replay) callerValue(name string) string {
	switch name {
	case "HOME":
		return r.Layout.Home
	case "PATH":
		return testbed.ProberDir
	case "XDG_STATE_HOME":
		return testbed.StateDir
	case "NO_PROXY":
		return "*," + mockValue
	}
	return mockValue
}

// chooseFixture chooses the fixture for a file access.
func (r *replay) chooseFixture(s *step) (why string) {
	a, decision := s.probe.Access, s.outcome.Decision
	if a.Path == "" {
		a.Path, a.Name = r.programFile(a.Name, decision.Effect), ""
		s.outcome.Decision.Private = r.decider.Decide(a).Private
	}
	abs := r.Layout.Resolve(a.Path)
	s.probe.Access = policy.Access{Verb: a.Verb, Path: policy.Path(r.Layout.Expand(a.Path))}
	s.fixture.path, s.probe.ListsDir = abs, decision.Cause == policy.CausePathBlank
	at := r.decider.Tree().At(abs)
	region := at.Region()
	_, link := r.Layout.Links[r.Layout.Expand(a.Path)]
	switch {
	case policy.Within(abs, testbed.OwnDir):
		return "the replay keeps its own files there"
	case policy.Within(abs, "/proc") || r.base.fixtures[abs] == testbed.HostFile:
		s.fixture, s.probe.Kind = fixture{}, testbed.HostFile
		return whyNotOnHostFile(a.Verb, abs)
	case region.Backing == policy.BackedByPts || region.Backing == policy.BackedByCgroup ||
		region.Backing == policy.BackedByRunner && (policy.Within(abs, "/dev") || abs != region.Path):
		return "that path depends on the run's terminal, streams or cgroup"
	case region.Private() && (decision.Guarded || slices.Contains(decision.Layers, policy.LayerBroker) || at.Guard() != nil && decision.Effect == policy.Allow) && !r.containsMount(abs):
		return "the replay cannot place a file under a guard in scratch or state, because nothing is there at launch"
	case decision.Cause == policy.CausePathGitContent:
		return chooseGitFixture(s)
	case a.Verb == policy.Delete && link:
		return "Decide follows the link, and deleting it would not"
	case a.Verb == policy.Delete:
		return r.chooseDeletionFixture(s, region)
	case a.Verb == policy.ConnectUnix:
		s.fixture.kind = testbed.Socket
	case a.Verb == policy.Exec, r.Policy.Programs != nil && r.decider.Tree().IsBinFolder(region) && abs != region.Path:
		s.fixture.kind = testbed.File
	case a.Path.IsFolder():
		s.fixture.kind = testbed.Dir
	}
	return ""
}

// containsMount reports whether a path is a mount point or a parent of one, and so exists
// in the sandbox from the start.
func (r *replay) containsMount(abs string) bool {
	return slices.ContainsFunc(r.decider.Tree().Regions(), func(region *policy.Region) bool { return policy.Within(region.Path, abs) })
}

// whyNotOnHostFile limits probes of the host's own files to those that change nothing.
func whyNotOnHostFile(verb policy.Verb, abs string) string {
	switch {
	case policy.Within(abs, "/proc") && (verb != policy.Read || !inEveryProc(abs)):
		return "/proc cannot be simulated, so only a few files in it are read"
	case verb != policy.Read && (verb != policy.Write || !policy.Within(abs, "/dev")):
		return "it is one of the few host files that the replay needs, and those are only read"
	}
	return ""
}

// inEveryProc reports whether a file is in every /proc, and is readable by anyone.
func inEveryProc(abs string) bool {
	return slices.Contains([]string{"/proc", "/proc/cpuinfo", "/proc/meminfo", "/proc/version", "/proc/uptime", "/proc/self/environ", "/proc/self/status"}, abs)
}

func (r *replay) chooseDeletionFixture(s *step, region *policy.Region) (why string) {
	abs := s.fixture.path
	if s.outcome.Access.Path.IsFolder() {
		s.fixture.kind = testbed.Dir
	}
	tree := r.decider.Tree()
	// Deleting the root of a mount means emptying it.
	if region.Path == abs && slices.Contains(tree.Regions(), region) {
		inner := path.Join(abs, testbed.NewName+"-within")
		if tree.At(inner).Guard() != tree.At(abs).Guard() {
			return "a guard covers everything in it"
		} else if tree.At(inner).Approval() != tree.At(abs).Approval() {
			return "an approve entry covers everything in it"
		}
		s.fixture = fixture{inner, testbed.File}
		s.probe.Access.Path = policy.Path(path.Join(string(s.probe.Access.Path), path.Base(inner)))
	}
	return ""
}

// programFile chooses the file that a program name resolves to. It prefers a file for
// which the policy has the same effect as for the name, and then one in a bin directory.
func (r *replay) programFile(name string, effect policy.Effect) policy.Path {
	dirs := policy.BinFolders()
	if effect == policy.Allow {
		for _, program := range r.Policy.Programs {
			if strings.Contains(program.Name, "/") {
				dirs = append(dirs, policy.Path(path.Dir(r.Layout.Expand(policy.Path(program.Name)))))
			}
		}
		for _, region := range r.decider.Tree().Regions() {
			dirs = append(dirs, policy.Path(region.Path), policy.Path(path.Dir(region.Path)))
		}
	}
	for _, dir := range dirs {
		file := policy.Path(path.Join(string(dir), name))
		if r.decider.Decide(policy.Access{Verb: policy.Exec, Path: file}).Effect == effect {
			return file
		}
	}
	return dirs[0] + "/" + policy.Path(name)
}
