package importer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/policy"
)

// claudeSettings is a settings.json of Claude Code. The policy is for the commands that it runs.
type claudeSettings struct {
	*sandboxSettings
	// forbidden has the tools that are denied, or need approval, without a specifier.
	forbidden map[string]bool
}

// editsUnasked is in forbidden if every edit needs approval.
const editsUnasked = "Edit without approval"

func readClaudeCode(s source, d *draft) error {
	var document any
	if err := decodeJSON(s.text, &document); err != nil {
		return err
	}
	root := newTree(document)
	c := claudeSettings{&sandboxSettings{draft: d, root: root.get("sandbox"), base: "./"}, map[string]bool{}}
	if home, err := os.UserHomeDir(); err == nil {
		if sbxfile.RealPath(s.Path) == sbxfile.RealPath(filepath.Join(home, ".claude", filepath.Base(s.Path))) {
			c.base = "~/.claude"
		}
	}
	permissions := root.get("permissions")
	for _, name := range root.get("env").keys() {
		d.setVariable("env", name, root.get("env", name).text())
	}
	for _, list := range []string{"deny", "ask"} {
		for _, rule := range permissions.get(list).texts() {
			if err := c.restrict(list, rule); err != nil {
				return err
			}
		}
	}
	c.allow(permissions)
	if err := c.read(); err != nil {
		return err
	}
	if c.forbidden["Edit"] || c.forbidden["Write"] || permissions.get("defaultMode").text() == "plan" {
		d.omit("every write: the permissions do not let Claude Code edit files")
		delete(d.paths, policy.PathWrite)
	}
	if c.forbidden["Read"] {
		d.omit("every path: the permissions do not let Claude Code read files")
		d.paths, c.shown = map[policy.PathKind][]policy.Path{policy.PathDeny: d.paths[policy.PathDeny]}, nil
	}
	if permissions.get("blockReadsOutsideWorkingDirectories").isTrue() {
		outside := func(p policy.Path) bool { return !p.InWorkspace() }
		d.paths[policy.PathRead], d.paths[policy.PathWrite] = slices.DeleteFunc(d.paths[policy.PathRead], outside), slices.DeleteFunc(d.paths[policy.PathWrite], outside)
		c.shown = slices.DeleteFunc(c.shown, func(e entry) bool { return outside(policy.Path(e.text)) })
		d.omit("every path outside the workspace, because of permissions.blockReadsOutsideWorkingDirectories")
	}
	if c.forbidden[editsUnasked] {
		d.paths[policy.PathApprove] = slices.Clone(d.paths[policy.PathWrite])
	}
	if len(d.paths[policy.PathWrite]) > 0 {
		// Its sandbox protects its own settings, and what would make the workspace a bare repository.
		d.paths[policy.PathProtect] = append(d.paths[policy.PathProtect], "**/.claude", "~/.claude.json", "./HEAD", "./objects", "./refs", "./config", "./hooks")
	}
	// Recent versions hide the usual credential stores.
	d.extends = []string{"std/secrets"}
	if root.get("hooks").isSet() {
		d.cannotEnforce("hooks, if they block a tool")
	}
	return c.finish()
}

func splitRule(rule string) (tool, specifier string) {
	tool, specifier, _ = strings.Cut(strings.TrimSpace(rule), "(")
	if specifier = strings.TrimSuffix(specifier, ")"); specifier == "*" || specifier == ":*" {
		specifier = ""
	}
	return tool, specifier
}

// rulePath converts the path of a Read or Edit rule, in which one slash starts at the settings' base, and two at the root.
func (c claudeSettings) rulePath(specifier string) string {
	specifier = strings.TrimSuffix(strings.TrimRight(specifier, "/"), "/**") + "/."
	switch {
	case strings.HasPrefix(specifier, "//"):
		return anchored(specifier, "./")
	case strings.HasPrefix(specifier, "/"):
		return anchored(specifier[1:], c.base)
	case specifier == "**/." || specifier == "./**/.":
		return "./"
	}
	return anchored(specifier, "./")
}

// restrict takes a rule of deny or ask. A policy can ask only about changes, so it denies the others.
func (c claudeSettings) restrict(list, rule string) error {
	setting := "permissions." + list
	tool, specifier := splitRule(rule)
	path := c.rulePath(specifier)
	// As in .gitignore, a lone name matches at any depth.
	if name, relative := strings.CutPrefix(path, "./"); relative && name != "" && name != ".." && !strings.Contains(name, "/") && specifier[0] != '/' {
		path = "./**/" + name
	}
	switch isEdit := slices.Contains([]string{"Edit", "Write", "MultiEdit"}, tool); {
	case tool == "*":
		c.forbidden["Read"], c.forbidden["WebFetch"], c.programs = true, true, []string{}
	case specifier == "" && isEdit && list == "ask":
		c.forbidden[editsUnasked] = true
	case specifier == "" && (isEdit || tool == "Read" || tool == "WebFetch"):
		c.forbidden[tool] = true
	case specifier == "" && tool == "Bash" && list == "deny":
		c.programs = []string{}
	case tool == "Read":
		c.hidden = append(c.hidden, entry{setting, path})
	case isEdit && list == "ask":
		return c.guard(policy.PathApprove, setting, path)
	case isEdit:
		return c.guard(policy.PathProtect, setting, path)
	case tool == "WebFetch" && strings.HasPrefix(specifier, "domain:"):
		c.deniedHosts = append(c.deniedHosts, entry{setting, strings.TrimPrefix(specifier, "domain:")})
	case tool == "Bash" && list == "deny" && programOf(specifier) != "":
		// Both directories have a link in /.
		c.paths[policy.PathDeny] = append(c.paths[policy.PathDeny], policy.Path("/usr/bin/"+programOf(specifier)), policy.Path("/usr/sbin/"+programOf(specifier)),
			policy.Path("/usr/local/bin/"+programOf(specifier)))
	case tool == "Bash":
		c.cannotEnforce("%s %s: a policy limits what a command does, and not its text", setting, rule)
	}
	return nil
}

// programOf returns the program of a Bash rule that covers it with any arguments, or "".
func programOf(specifier string) string {
	for _, suffix := range []string{":*", " *", "*"} {
		isOdd := func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789_-+", r) }
		if name, found := strings.CutSuffix(specifier, suffix); found && name != "" && !strings.ContainsFunc(name, isOdd) {
			return name
		}
	}
	return ""
}

func (c claudeSettings) allow(permissions node) {
	rules := permissions.get("allow").texts()
	// Without the sandbox, a change needs a person's approval unless the mode or a rule allows it.
	edits := c.root.get("enabled").isTrue() || slices.Contains([]string{"acceptEdits", "bypassPermissions"}, permissions.get("defaultMode").text()) ||
		slices.ContainsFunc(rules, func(rule string) bool { tool, specifier := splitRule(rule); return tool == "Edit" && specifier == "" })
	kinds := []policy.PathKind{policy.PathRead}
	if edits {
		kinds = append(kinds, policy.PathWrite)
	} else {
		c.omit("writing in the workspace: the sandbox is not enabled in this file, so Claude Code asks first")
	}
	c.grant("the workspace", "./", append(kinds, policy.PathExecute)...)
	for _, dir := range permissions.get("additionalDirectories").texts() {
		c.grant("permissions.additionalDirectories", anchored(dir, "./"), kinds...)
	}
	for _, rule := range rules {
		const setting = "permissions.allow"
		switch tool, specifier := splitRule(rule); {
		case tool == "Read" && specifier != "":
			c.grant(setting, c.rulePath(specifier), policy.PathRead)
		case tool == "Edit" && specifier != "":
			c.grant(setting, c.rulePath(specifier), policy.PathWrite)
		case tool == "WebFetch" && strings.HasPrefix(specifier, "domain:") && !c.forbidden[tool]:
			c.allowedHosts = append(c.allowedHosts, hostEntry{entry{setting, strings.TrimPrefix(specifier, "domain:")}, true})
		case tool == "Bash":
			c.omit("%s: what the allowed Bash commands reach beyond this policy", setting)
		case tool != "Read" && tool != "Edit":
			c.omit("%s %s", setting, tool)
		}
	}
}
