package importer

import (
	_ "embed"
	"fmt"
	"strings"
)

// systemdGroups has a line for each of systemd's groups of system calls, with those of its calls that sbxc knows.
// make systemd-groups writes it from the output of systemd-analyze syscall-filter.
//
//go:embed systemd-groups.txt
var systemdGroups string

func systemdGroup(name string) (calls []string, known bool) {
	for line := range strings.Lines(systemdGroups) {
		if fields := strings.Fields(line); fields[0] == name {
			return fields[1:], true
		}
	}
	return nil, false
}

// readCalls follows SystemCallFilter. Its first assignment makes it a list of what is allowed or, with ~, of what is not.
func (u unit) readCalls() error {
	if u.isOn("LockPersonality") {
		u.refusedCalls["personality"] = true
	}
	lines := u.all("SystemCallFilter")
	if len(lines) == 0 {
		return nil
	}
	allowed := map[string]bool{}
	start, _ := systemdGroup("@default")
	if strings.HasPrefix(lines[0], "~") {
		// A later systemd may have put a newer call into a group that is denied.
		start, _ = systemdGroup("@known")
	}
	for _, name := range start {
		allowed[name] = true
	}
	for _, line := range lines {
		line, denies := strings.CutPrefix(line, "~")
		for word := range strings.FieldsSeq(line) {
			word, _, _ = strings.Cut(word, ":")
			calls, known := systemdGroup(word)
			switch {
			case word == "@sandbox":
				calls = []string{"seccomp", "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"}
			case !strings.HasPrefix(word, "@"):
				calls = []string{word}
			case !known && denies:
				return fmt.Errorf("SystemCallFilter denies the group %s, which sbxc does not know; list its calls instead", word)
			}
			for _, name := range calls {
				allowed[name] = !denies
			}
		}
	}
	return u.filterCalls("SystemCallFilter", func(name string) bool { return allowed[name] })
}
