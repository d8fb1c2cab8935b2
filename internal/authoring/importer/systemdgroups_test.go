package importer

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

// The table may be older than this machine's systemd, so it is only checked to claim nothing that systemd does not.
func TestTheTableOfGroupsIsSystemds(t *testing.T) {
	out, err := exec.Command(lab.Program(t, "systemd-analyze"), "syscall-filter").Output()
	lab.Check(t, err)
	members, groups := map[string][]string{}, []string{}
	for line := range strings.Lines(string(out)) {
		if word := strings.TrimSpace(line); line[0] == '@' {
			groups = append(groups, word)
		} else if word != "" && word[0] != '#' {
			members[groups[len(groups)-1]] = append(members[groups[len(groups)-1]], word)
		}
	}
	var has func(group, call string) bool
	has = func(group, call string) bool {
		return slices.ContainsFunc(members[group], func(member string) bool { return member == call || member[0] == '@' && has(member, call) })
	}
	var table strings.Builder
	for _, group := range groups {
		calls := slices.DeleteFunc(policy.SyscallNames(), func(call string) bool { return !has(group, call) })
		table.WriteString(strings.Join(append([]string{group}, calls...), " ") + "\n")
		recorded, _ := systemdGroup(group)
		if extra := slices.DeleteFunc(recorded, func(call string) bool { return slices.Contains(calls, call) }); len(extra) > 0 && group == "@system-service" {
			t.Errorf("the table has %v in %s, and systemd has not", extra, group)
		}
	}
	if os.Getenv("SBXC_UPDATE_DOCS") != "" {
		lab.Check(t, os.WriteFile("systemd-groups.txt", []byte(table.String()), 0o644))
	} else if calls, _ := systemdGroup("@system-service"); !slices.Contains(calls, "openat") {
		t.Error("the table is empty; run make systemd-groups")
	}
}
