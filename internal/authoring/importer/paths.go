package importer

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// anchored gives a path of the source the prefix that a policy needs. A relative one starts at base, which is ./ or in ~/.
func anchored(text, base string) string {
	switch {
	case text == "~" || strings.HasPrefix(text, "~/"):
		text, base = strings.TrimLeft(text[1:], "/"), "~/"
	case strings.HasPrefix(text, "/"):
		return path.Clean(text)
	}
	if text = path.Join(base[2:], text); text == "." {
		text = ""
	}
	return base[:2] + text
}

// within compares two paths on the layout that lint assumes.
func within(inner, outer policy.Path) bool {
	layout := policy.AssumedLayout()
	return policy.Within(layout.Resolve(inner), layout.Resolve(outer))
}

func withinAny(inner policy.Path, outer ...policy.Path) bool {
	return slices.ContainsFunc(outer, func(each policy.Path) bool { return within(inner, each) })
}

// exactPath returns the path of a grant, or else notes why it is left out.
func (d *draft) exactPath(setting, text string) (policy.Path, bool) {
	parsed, err := policy.PathRead.ParsePath(text)
	switch {
	case strings.ContainsAny(text, "*?["):
		d.omit("%s %q: a grant cannot have a wildcard", setting, text)
	case err != nil:
		d.omit("%s %q: %v", setting, text, err)
	case parsed == "/":
		d.omit("%s %q: name the directories that the work needs", setting, text)
	case withinAny(parsed, "/tmp", "/var/tmp", "/private/tmp", "/dev/shm"):
		d.omit("%s %q: the sandbox has a private, empty one", setting, text)
	case withinAny(parsed, "/proc", "/sys", "/dev"):
		d.omit("%s %q: it is an interface of the kernel", setting, text)
	default:
		return parsed, true
	}
	return "", false
}

// grant adds a path to some lists, if it can be stated exactly.
func (d *draft) grant(setting, text string, kinds ...policy.PathKind) {
	if parsed, ok := d.exactPath(setting, text); ok {
		for _, kind := range kinds {
			d.paths[kind] = append(d.paths[kind], parsed)
		}
	}
}

// hostGrants lists the paths of the host that the draft grants.
func (d *draft) hostGrants() []policy.Path {
	return slices.Concat(d.paths[policy.PathRead], d.paths[policy.PathWrite], d.paths[policy.PathExecute])
}

// guard restricts at least the paths that a glob matches.
func (d *draft) guard(kind policy.PathKind, setting, text string) error {
	if kind != policy.PathApprove && within(policy.Path(text), "/proc") {
		// The sandbox's /proc is its own, and a guard there can name only a top-level entry.
		names := append(strings.Split(text, "/"), "*")
		text = strings.Join(names[:3], "/")
	}
	for _, wider := range widen(text) {
		parsed, err := kind.ParsePath(wider)
		if err != nil {
			return fmt.Errorf("%s %q is a restriction that no policy can state: %w", setting, text, err)
		} else if wider != text {
			d.omit("%s %q: it became %q, which covers more", setting, text, wider)
		}
		d.paths[kind] = append(d.paths[kind], parsed)
	}
	return nil
}

// widen returns globs with only * and **, which together match all that a glob of the source does.
func widen(glob string) []string {
	// What lies above the workspace or the home directory can be reached only through another grant.
	if anchor, rest, _ := strings.Cut(glob, "/"); anchor != "" && strings.HasPrefix(rest+"/", "../") {
		for strings.HasPrefix(rest+"/", "../") {
			rest = strings.TrimPrefix(rest[2:], "/")
		}
		glob = "**/" + cmp.Or(rest, "*")
	}
	globs := []string{""}
	for i, name := range strings.Split(glob, "/") {
		if i > 0 {
			name = "/" + simplify(name)
		}
		options := []string{name}
		// Next to other text, ** also matches across directories.
		if first, last := strings.Index(name, "**"), strings.LastIndex(name, "**"); first >= 0 && strings.TrimPrefix(name, "/") != "**" {
			before, after := strings.TrimRight(name[:first], "*"), name[last+2:]
			options = []string{before + "*" + after, before + "*/**/*" + after}
			if len(globs) >= 4 {
				// The rest of the glob is dropped, since a guard covers all that is beneath its match.
				return joinEach(globs, before+"*")
			}
		}
		globs = joinEach(globs, options...)
	}
	return globs
}

func joinEach(starts []string, ends ...string) (all []string) {
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, start+end)
		}
	}
	return all
}

// simplify replaces the part of a name from its first ?, class, brace or backslash to its last by one *.
func simplify(name string) string {
	const special = `?[]{}\`
	if trimmed := strings.TrimRight(name, " "); trimmed != name {
		name = trimmed + "?"
	}
	first, last := strings.IndexAny(name, special), strings.LastIndexAny(name, special)
	if first < 0 {
		return name
	}
	star := "*"
	if strings.Contains(name, "**") {
		star = "**"
	}
	return strings.TrimRight(name[:first], "*") + star + strings.TrimLeft(name[last+1:], "*")
}

// hideSystem denies the parts of the system base beneath a directory, apart from those that the source shows again.
func (d *draft) hideSystem(dir policy.Path, shown []policy.Path) {
	for _, grant := range new(policy.Policy).Grants() {
		if grant.Backing == policy.BackedByHost && within(grant.Path, dir) && !within(grant.Path, "/dev") && !withinAny(grant.Path, shown...) {
			d.paths[policy.PathDeny] = append(d.paths[policy.PathDeny], grant.Path)
		}
	}
}
