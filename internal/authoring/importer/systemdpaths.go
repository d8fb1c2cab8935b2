package importer

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// expand removes the prefixes of a path, and replaces its specifiers. One that is not known becomes a wildcard, which widens a
// denial, and has a grant left out. It returns "" for a word that systemd ignores, since it is not an absolute path without "..".
func (u unit) expand(word string) string {
	known := map[string]string{"%%": "%", "%h": "/root", "%t": "/run", "%S": "/var/lib", "%C": "/var/cache", "%L": "/var/log", "%E": "/etc", "%T": "/tmp", "%V": "/var/tmp"}
	if u.isUsers {
		known["%h"], known["%t"], known["%S"], known["%C"], known["%L"], known["%E"] = "~", "/run/user/*", "~/.local/state", "~/.cache", "~/.local/state/log", "~/.config"
	}
	written := strings.TrimLeft(word, "-+")
	if strings.IndexAny(written, "/%") != 0 || slices.Contains(strings.Split(written, "/"), "..") {
		u.omit("%q: systemd ignores it too, since it is not a plain absolute path", word)
		return ""
	}
	word = regexp.MustCompile(`%.`).ReplaceAllStringFunc(written, func(specifier string) string { return cmp.Or(known[specifier], "**") })
	if word[0] != '~' {
		word = "/" + word
	}
	return anchored(word, "./")
}

func (u unit) pathsOf(setting string) (paths []string) {
	for _, word := range u.words(setting) {
		if setting == "TemporaryFileSystem" {
			word, _, _ = strings.Cut(word, ":")
		}
		if path := u.expand(word); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// bind is an entry of BindPaths or BindReadOnlyPaths.
type bind struct {
	setting, source, target string
	kind                    policy.PathKind
}

func (u unit) binds() (all []bind) {
	for i, setting := range []string{"BindPaths", "BindReadOnlyPaths"} {
		for _, word := range u.words(setting) {
			fields := strings.Split(word, ":")
			b := bind{setting, u.expand(fields[0]), u.expand(fields[min(1, len(fields)-1)]), []policy.PathKind{policy.PathWrite, policy.PathRead}[i]}
			if b.source != "" && b.target != "" {
				all = append(all, b)
			}
		}
	}
	return all
}

// onHost adds to some paths of the service's own view the names that they have on the host, through its binds.
func (u unit) onHost(paths []string) []string {
	for _, b := range u.binds() {
		for _, path := range paths {
			if fixed := fixedPart(path); b.source == b.target {
				continue
			} else if within(fixed, policy.Path(b.target)) {
				paths = append(paths, b.source+strings.TrimPrefix(path, b.target))
			} else if policy.Path(path).IsGlob() && within(policy.Path(b.target), fixed) {
				paths = append(paths, b.source)
			}
		}
	}
	return paths
}

// startedPrograms returns the programs that ExecStart names by their paths.
func (u unit) startedPrograms() (programs []string) {
	for _, line := range u.all("ExecStart") {
		if words := splitWords(strings.TrimLeft(line, "@-:+!|")); len(words) > 0 && strings.IndexAny(words[0], "/%") == 0 {
			programs = append(programs, u.expand(words[0]))
		}
	}
	return slices.DeleteFunc(programs, func(program string) bool { return program == "" })
}

func (u unit) readPaths() error {
	u.omit("the paths that the unit does not name; add those that the work needs")
	// The paths of an image are not the host's.
	hasImage := u.isOn("RootDirectory") || u.isOn("RootImage")
	if hasImage {
		u.omit("the unit's root, and every path in it: give it to sbxc run as --rootfs")
	} else {
		u.grantOwn()
	}
	replaced := u.pathsOf("TemporaryFileSystem")
	homes := []string{"~/", "/home", "/root", "/run/user"}
	switch mode := u.last("ProtectHome"); {
	case mode == "tmpfs":
		replaced = append(replaced, homes...)
	case mode == "read-only" || !u.isOn("ProtectHome") && u.isOn("DynamicUser"):
		u.restrictBeneath(policy.PathProtect, homes)
	case u.isOn("ProtectHome"):
		u.drop(homes)
		u.restrictBeneath(policy.PathDeny, homes)
	}
	u.drop(replaced)
	u.restrictBeneath(policy.PathDeny, replaced)
	u.grantManaged()
	u.readBinds()
	for _, dir := range replaced {
		u.hideSystem(policy.Path(dir), u.hostGrants())
	}
	u.restrictBeneath(policy.PathDeny, u.onHost(replaced)[len(replaced):])
	u.restrictBeneath(policy.PathProtect, u.onHost(u.pathsOf("ReadOnlyPaths")))
	for _, dir := range u.onHost(u.pathsOf("InaccessiblePaths")) {
		if err := u.guard(policy.PathDeny, "InaccessiblePaths", dir); err != nil {
			return err
		}
	}
	u.readPrograms()
	return u.err
}

func (u unit) grantOwn() {
	for _, dir := range u.pathsOf("ReadWritePaths") {
		u.grant("ReadWritePaths", dir, policy.PathWrite)
	}
	for _, dir := range u.pathsOf("ReadOnlyPaths") {
		u.grant("ReadOnlyPaths", dir, policy.PathRead)
	}
	// A ~ is the home directory of the service's user, and no reason to read all of it.
	if dir := strings.TrimPrefix(u.last("WorkingDirectory"), "-"); dir != "" && dir != "/" && dir != "~" && u.expand(dir) != "" {
		u.grant("WorkingDirectory", u.expand(dir), policy.PathRead)
	}
	for _, program := range u.startedPrograms() {
		if !withinAny(policy.Path(program), "/usr", "/bin", "/sbin", "/lib") {
			u.grant("ExecStart", program, policy.PathExecute)
		}
	}
}

// grantManaged grants the directories that systemd makes for the service.
func (u unit) grantManaged() {
	for _, managed := range [][2]string{{"State", "%S"}, {"Cache", "%C"}, {"Logs", "%L"}, {"Runtime", "%t"}, {"Configuration", "%E"}} {
		setting := managed[0] + "Directory"
		for _, word := range u.words(setting) {
			fields, kind := strings.Split(word, ":"), policy.PathWrite
			if managed[0] == "Configuration" || len(fields) > 2 && fields[2] == "ro" {
				kind = policy.PathRead
			}
			if dir := u.expand(managed[1] + "/" + fields[0]); dir != "" && !strings.HasPrefix(fields[0], "/") && path.Clean(fields[0]) != "." {
				u.grant(setting, dir+"/", kind)
			}
		}
	}
}

func (u unit) readBinds() {
	all := u.binds()
	for _, b := range all {
		if b.source != b.target {
			u.omit("the path %s: in the sandbox, %s keeps its own", b.target, b.source)
			u.drop([]string{b.target})
		}
	}
	for _, b := range all {
		u.grant(b.setting, b.source, b.kind)
	}
	// A bind hides what lies at its target, also inside another bind.
	for _, b := range all {
		covered := slices.DeleteFunc(u.onHost([]string{b.target}), func(path string) bool { return path == b.source })
		if b.source != b.target {
			u.restrictBeneath(policy.PathDeny, covered)
		}
		if b.kind == policy.PathRead {
			u.restrictBeneath(policy.PathProtect, append(covered, b.source))
		}
	}
}

// fixedPart returns the directory above a path's first wildcard.
func fixedPart(glob string) policy.Path {
	fixed, _ := policy.Path(glob).Fixed()
	return cmp.Or(fixed, "/")
}

// drop removes the grants in some directories.
func (u unit) drop(dirs []string) {
	for kind, paths := range u.paths {
		if kind == policy.PathProtect || kind == policy.PathDeny {
			continue
		}
		u.paths[kind] = slices.DeleteFunc(paths, func(p policy.Path) bool {
			return slices.ContainsFunc(dirs, func(dir string) bool { return within(p, fixedPart(dir)) })
		})
	}
}

// restrictBeneath guards those of some directories that lie in a grant. A grant deeper than such a directory overrides it in systemd.
func (u unit) restrictBeneath(kind policy.PathKind, dirs []string) {
	grants := u.paths[policy.PathWrite]
	if kind == policy.PathDeny {
		grants = u.hostGrants()
	}
	for _, dir := range dirs {
		if withinAny(fixedPart(dir), grants...) || policy.Path(dir).IsGlob() {
			u.fail(u.guard(kind, "the path", dir))
		}
	}
}

// readPrograms limits the programs to those that the unit starts, if it limits them at all.
func (u unit) readPrograms() {
	asPaths := func(texts []string) (paths []policy.Path) {
		for _, text := range texts {
			paths = append(paths, policy.Path(text))
		}
		return paths
	}
	forbidden, allowed := u.pathsOf("NoExecPaths"), asPaths(u.pathsOf("ExecPaths"))
	if len(forbidden) == 0 {
		return
	}
	u.programs = []string{}
	u.omit("NoExecPaths: every program but those of ExecStart")
	for _, program := range u.startedPrograms() {
		// The deepest entry decides.
		isForbidden := slices.ContainsFunc(forbidden, func(dir string) bool {
			return within(policy.Path(program), fixedPart(dir)) && !slices.ContainsFunc(allowed, func(exception policy.Path) bool {
				return within(policy.Path(program), exception) && within(exception, policy.Path(dir)) && exception != policy.Path(dir)
			})
		})
		if !isForbidden && !policy.Path(program).IsGlob() {
			u.programs = append(u.programs, program)
		}
	}
	u.paths[policy.PathExecute] = slices.DeleteFunc(u.paths[policy.PathExecute], func(p policy.Path) bool { return !slices.Contains(u.programs, string(p)) })
}
