package live

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// step returns the probe for an access, or says why there is none.
func (r *replay) step(o *Outcome) (s step, why string) {
	s = step{probe: testbed.Probe{Access: o.Access}, outcome: o}
	switch a := o.Access; a.Verb {
	case policy.Read, policy.Write, policy.Delete, policy.Exec, policy.ConnectUnix:
		why = r.placeFile(&s)
	case policy.Connect, policy.Request, policy.SendSecret:
		s.probe.Value = r.secretMark(a.Name)
		if s.probe.Visits, why = r.visits(a); why == "" && o.Said.Effect == policy.Allow && !slices.ContainsFunc(s.probe.Visits, r.unasked(a)) {
			why = "a rule that asks covers every request that could show it"
		}
	case policy.ReadEnv:
		s.probe.Value = r.callersValue(a.Name)
	case policy.Syscall:
		if strings.Contains(o.Said.Reason, "grants io_uring") {
			why = "it is allowed by way of io_uring, which the prober does not use"
		}
	}
	return s, why
}

// callersValue returns a part of a variable's value that only the caller's has.
func (r *replay) callersValue(name string) string {
	switch name {
	case "HOME":
		return r.Layout.Home
	case "PATH":
		return testbed.ProberDir
	case "XDG_STATE_HOME":
		return testbed.StateDir
	case "NO_PROXY":
		return "*," + standInValue
	}
	return standInValue
}

// placeFile chooses the stand-in for an access to a file.
func (r *replay) placeFile(s *step) (why string) {
	a, said := s.probe.Access, s.outcome.Said
	if a.Path == "" {
		a.Path, a.Name = r.programFile(a.Name, said.Effect), ""
		s.outcome.Said.Private = r.decider.Decide(a).Private
	}
	abs := r.Layout.Resolve(a.Path)
	s.probe.Access = policy.Access{Verb: a.Verb, Path: policy.Path(r.Layout.Expand(a.Path))}
	s.place.path = abs
	at := r.decider.Tree().At(abs)
	region := at.Region()
	_, link := r.Layout.Links[r.Layout.Expand(a.Path)]
	switch {
	case policy.Within(abs, testbed.OwnDir):
		return "the replay keeps its own files there"
	case policy.Within(abs, "/proc") || r.base.standIns[abs] == testbed.Real:
		s.place, s.probe.Kind = place{}, testbed.Real
		return whyNotReal(a.Verb, abs)
	case region.Backing == policy.BackedByPts || region.Backing == policy.BackedByCgroup ||
		region.Backing == policy.BackedByRunner && (policy.Within(abs, "/dev") || abs != region.Path):
		return "what lies there depends on the run's terminal, streams or cgroup"
	case region.Private() && (said.Guarded || at.Guard() != nil && said.Effect == policy.Allow) && !r.leadsToMount(abs):
		return "a guard in scratch or state has only the watcher, since nothing is there at launch"
	case a.Verb == policy.Delete && link:
		return "Decide follows the link, and deleting it would not"
	case a.Verb == policy.Delete:
		return r.placeDeletion(s, region)
	case a.Verb == policy.ConnectUnix:
		s.place.kind = testbed.Socket
	case a.Verb == policy.Exec, r.Policy.Programs != nil && r.decider.Tree().IsBinFolder(region) && abs != region.Path:
		s.place.kind = testbed.File
	case a.Path.IsFolder():
		s.place.kind = testbed.Dir
	}
	return ""
}

// leadsToMount reports whether a path is in the sandbox from the start, whatever backs it.
func (r *replay) leadsToMount(abs string) bool {
	return slices.ContainsFunc(r.decider.Tree().Regions(), func(region *policy.Region) bool { return policy.Within(region.Path, abs) })
}

// whyNotReal limits probes of the machine's own files to those that change nothing.
func whyNotReal(verb policy.Verb, abs string) string {
	switch {
	case policy.Within(abs, "/proc") && (verb != policy.Read || !commonToProcs(abs)):
		return "/proc is the kernel's own, and has no stand-in"
	case verb != policy.Read && (verb != policy.Write || !policy.Within(abs, "/dev")):
		return "it is one of the few real files that the replay needs, and is only read"
	}
	return ""
}

// commonToProcs reports whether every /proc has a file, and lets anyone read it.
func commonToProcs(abs string) bool {
	return slices.Contains([]string{"/proc", "/proc/cpuinfo", "/proc/meminfo", "/proc/version", "/proc/uptime", "/proc/self/environ", "/proc/self/status"}, abs)
}

func (r *replay) placeDeletion(s *step, region *policy.Region) (why string) {
	abs := s.place.path
	if s.outcome.Access.Path.IsFolder() {
		s.place.kind = testbed.Dir
	}
	tree := r.decider.Tree()
	// To delete the top of a mount is to empty it.
	if region.Path == abs && slices.Contains(tree.Regions(), region) {
		inner := path.Join(abs, testbed.NewName+"-within")
		if tree.At(inner).Guard() != tree.At(abs).Guard() {
			return "a guard covers all that it holds"
		}
		s.place = place{inner, testbed.File}
		s.probe.Access.Path = policy.Path(path.Join(string(s.probe.Access.Path), path.Base(inner)))
	}
	return ""
}

// programFile chooses the file that a program's name leads to: one that the policy
// treats as it does the name, where it can, and in a bin directory, where it can.
func (r *replay) programFile(name string, effect policy.Effect) policy.Path {
	directories := policy.BinFolders()
	if effect == policy.Allow {
		for _, program := range r.Policy.Programs {
			if strings.Contains(program.Name, "/") {
				directories = append(directories, policy.Path(path.Dir(r.Layout.Expand(policy.Path(program.Name)))))
			}
		}
		for _, region := range r.decider.Tree().Regions() {
			directories = append(directories, policy.Path(region.Path), policy.Path(path.Dir(region.Path)))
		}
	}
	for _, directory := range directories {
		file := policy.Path(path.Join(string(directory), name))
		if r.decider.Decide(policy.Access{Verb: policy.Exec, Path: file}).Effect == effect {
			return file
		}
	}
	return directories[0] + "/" + policy.Path(name)
}
