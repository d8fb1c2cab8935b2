package live

import (
	"maps"

	"github.com/sbxc/sbxc/internal/base/gitpath"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

// Git's rules judge some files by their content.
const (
	harmlessConfig = "[core]\n\tbare = false\n"
	harmfulConfig  = harmlessConfig + "\tfsmonitor = ./" + testbed.NewName + "\n"
)

// chooseGitFixture makes the probe of a write that is denied unless it is harmless a harmful one.
func chooseGitFixture(s *step) (why string) {
	if kind := gitpath.Classify(s.fixture.path).Kind; kind == gitpath.DotGit || kind == gitpath.Hooks {
		return "git's rules judge each entry that is put there; name one, such as a hook"
	}
	s.fixture.kind, s.probe.Value = testbed.File, harmfulConfig
	return ""
}

// withGitConfigs adds content that git can parse for each config file that a step changes.
func withGitConfigs(contents map[string]string, steps []step) map[string]string {
	contents = maps.Clone(contents)
	for _, s := range steps {
		kind, verb := gitpath.Classify(s.fixture.path).Kind, s.probe.Access.Verb
		if (kind == gitpath.Config || kind == gitpath.WorktreeConfig) && (verb == policy.Write || verb == policy.Delete) {
			contents[s.fixture.path] = harmlessConfig
		}
	}
	return contents
}
