package systemd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/ledger"
	"github.com/sbxc/sbxc/targets/internal/mounts"
)

// files starts from an empty root, and binds into it what the policy grants. It
// gives the variables that name places there.
func (u *unit) files() ([]ledger.Variable, error) {
	plan := mounts.Arrange(u.Ledger, mounts.Target{
		Masks:   "it holds only for what exists at the start, and not once a directory above it is renamed",
		Follows: "systemd follows a link at a granted path",
	})
	paths := slices.Concat(plan.Denied, plan.Protected, []string{u.Layout.Workspace})
	for _, m := range plan.Mounts {
		paths = append(paths, m.Path)
	}
	for _, abs := range paths {
		if err := ledger.Unspellable(abs, "a unit file", ""); err != nil {
			return nil, err
		}
	}

	tmpfs, size := []string{"/:ro"}, plan.ScratchSize()
	var readable, writable, executable, inert []string
	for _, m := range plan.Mounts {
		for _, abs := range u.spellings(m.Path) {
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
				inert = append(inert, optional(abs))
			}
		}
	}
	if !u.Policy.NoSystem {
		readable = append(readable, u.accounts(plan)...)
	}

	u.section("Files")
	// Each of these would bring back, or replace, a part of the root that follows.
	u.set("ProtectSystem=no", "ProtectHome=no", "PrivateTmp=no", "ReadWritePaths=")
	u.set("MountAPIVFS=yes", "PrivateDevices=yes")
	u.list("TemporaryFileSystem", tmpfs...)
	// An empty value of either clears both.
	u.list("BindPaths", writable...)
	u.each("BindReadOnlyPaths", readable)
	u.list("ExecPaths", executable...)
	u.each("NoExecPaths", inert)
	u.each("ReadOnlyPaths", optionals(plan.Protected))
	u.each("InaccessiblePaths", optionals(plan.Denied))
	if strings.HasSuffix(u.Layout.Workspace, `\`) || strings.HasSuffix(u.Layout.Workspace, " ") {
		return nil, fmt.Errorf("a unit file has no way to write the last character of the workspace %q; rename it", u.Layout.Workspace)
	}
	u.set("WorkingDirectory=-" + strings.ReplaceAll(u.Layout.Workspace, "%", "%%"))

	u.AnyProgram("systemd cannot tell the programs in a directory from its libraries")
	container.ShowsSys(u.Ledger)
	return plan.BaseVariables(), nil
}

// spellings adds the links to a directory of the system, such as /bin to /usr/bin.
// The empty root has none, so each is bound too.
func (u *unit) spellings(abs string) []string {
	all := []string{abs}
	for link, target := range u.Layout.Links {
		if rest, ok := strings.CutPrefix(abs, target); ok && policy.Within(abs, target) {
			all = append(all, link+rest)
		}
	}
	slices.Sort(all[1:])
	return all
}

// accounts binds the host's files where sbxc would make them up.
func (u *unit) accounts(plan *mounts.Plan) (binds []string) {
	files := []string{"/etc/passwd", "/etc/group"}
	if len(u.Policy.Egress) > 0 {
		files = append(files, "/etc/hosts", "/etc/resolv.conf")
	}
	for _, abs := range files {
		if at := u.Decider.Tree().At(abs); at.Region().Backing == policy.BackedByRunner && at.Guard() == nil && !plan.OnHost(abs) {
			binds = append(binds, optional(abs))
			u.Allows(export.System, "the host's own file shows where sbxc makes one up", policy.Origin{}, u.File(policy.Read, abs))
		}
	}
	return binds
}

func (u *unit) each(key string, values []string) {
	for _, value := range values {
		u.set(key + "=" + value)
	}
}

// word makes one word of a list. A backslash keeps the next character as it is.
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

// optional names a path that may be missing. One that ends in an escape is quoted,
// as the end of a line is trimmed, and a backslash there joins the next line to it.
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

// temporary escapes twice: systemd cuts the word out, and then cuts it at a colon.
func temporary(abs, options string) string { return word(escape(abs, `:\`)) + ":" + options }
