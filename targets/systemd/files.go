package systemd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/internal/mounts"
)

// files starts from an empty root, and bind-mounts what the policy grants into it. It
// returns the variables that name directories there.
func (u *unit) files() ([]gaps.Variable, error) {
	plan := mounts.Arrange(u.Recorder, mounts.Target{
		MaskGap: gaps.MasksOnlyAtLaunch,
		LinkGap: "systemd follows a symbolic link at a granted path",
	})
	paths := slices.Concat(plan.Denied, plan.Protected, []string{u.Layout.Workspace})
	for _, m := range plan.Mounts {
		paths = append(paths, m.Path)
	}
	for _, abs := range paths {
		if err := gaps.CheckEncodable(abs, "a unit file", ""); err != nil {
			return nil, err
		}
	}

	tmpfs, size := []string{"/:ro"}, plan.ScratchSize()
	var readable, writable, executable, noexec []string
	for _, m := range plan.Mounts {
		for _, abs := range u.aliases(m.Path) {
			switch {
			case m.Kind == mounts.Bind && m.Writable():
				writable = append(writable, optional(abs))
			case m.Kind == mounts.Bind:
				readable = append(readable, optional(abs))
			case abs != m.Path:
				continue
			case !m.Writable():
				tmpfs = append(tmpfs, temporary(abs, "ro"))
			case size > 0:
				tmpfs = append(tmpfs, temporary(abs, fmt.Sprintf("mode=1777,nosuid,size=%d", size)))
			default:
				tmpfs = append(tmpfs, temporary(abs, "mode=1777,nosuid"))
			}
			if m.Executable() {
				executable = append(executable, optional(abs))
			} else {
				noexec = append(noexec, optional(abs))
			}
		}
	}
	if !u.Policy.NoSystem {
		readable = append(readable, u.generatedFiles(plan)...)
	}

	u.section("Files")
	// Each of these settings would restore or replace a part of the root that is built below.
	u.set("ProtectSystem=no", "ProtectHome=no", "PrivateTmp=no", "ReadWritePaths=")
	u.set("MountAPIVFS=yes", "PrivateDevices=yes")
	u.list("TemporaryFileSystem", tmpfs...)
	// An empty value for either BindPaths or BindReadOnlyPaths clears both.
	u.list("BindPaths", writable...)
	u.each("BindReadOnlyPaths", readable)
	u.list("ExecPaths", executable...)
	u.each("NoExecPaths", noexec)
	u.each("ReadOnlyPaths", optionals(plan.Protected))
	u.each("InaccessiblePaths", optionals(plan.Denied))
	if strings.HasSuffix(u.Layout.Workspace, `\`) || strings.HasSuffix(u.Layout.Workspace, " ") {
		return nil, fmt.Errorf("a unit file has no way to write the last character of the workspace %q; rename it", u.Layout.Workspace)
	}
	u.set("WorkingDirectory=-" + strings.ReplaceAll(u.Layout.Workspace, "%", "%%"))

	u.ProgramsUnrestricted("systemd cannot distinguish the programs in a directory from its libraries")
	container.RecordSysfsGap(u.Recorder)
	return plan.BaseVariables(), nil
}

// aliases returns a path and its aliases through system links, such as /bin for
// /usr/bin. The empty root has no links, so each alias is bind-mounted too.
func (u *unit) aliases(abs string) []string {
	all := []string{abs}
	for link, target := range u.Layout.Links {
		if rest, ok := strings.CutPrefix(abs, target); ok && policy.Within(abs, target) {
			all = append(all, link+rest)
		}
	}
	slices.Sort(all[1:])
	return all
}

// generatedFiles bind-mounts the host's versions of the files that sbxc would generate.
func (u *unit) generatedFiles(plan *mounts.Plan) (binds []string) {
	files := []string{"/etc/passwd", "/etc/group"}
	if len(u.Policy.Egress) > 0 {
		files = append(files, "/etc/hosts", "/etc/resolv.conf")
	}
	for _, abs := range files {
		if at := u.Decider.Tree().At(abs); at.Region().Backing == policy.BackedByRunner && at.Guard() == nil && !plan.OnHost(abs) {
			binds = append(binds, optional(abs))
			u.GapIfDenied(export.System, gaps.HostFileVisible, policy.Origin{}, u.File(policy.Read, abs))
		}
	}
	return binds
}

func (u *unit) each(key string, values []string) {
	for _, value := range values {
		u.set(key + "=" + value)
	}
}

// word escapes text as one word of a list. A backslash makes the next character literal.
func word(text string) string {
	return strings.ReplaceAll(escape(text, ` "':\`), "%", "%%")
}

func escape(text, special string) string {
	var out strings.Builder
	for _, r := range text {
		if strings.ContainsRune(special, r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// optional formats a path that may be missing. A path with an escape is quoted, because
// systemd trims the end of a line, and a backslash there continues the line.
func optional(abs string) string {
	if text := word("-" + abs); strings.Contains(text, `\`) {
		return `"` + text + `"`
	}
	return word("-" + abs)
}

func optionals(paths []string) []string {
	words := make([]string, len(paths))
	for i, abs := range paths {
		words[i] = optional(abs)
	}
	return words
}

// temporary escapes twice, because systemd first extracts the word and then splits it at a colon.
func temporary(abs, options string) string { return word(escape(abs, `:\`)) + ":" + options }
