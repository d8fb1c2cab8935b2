package lint

import (
	"fmt"
	"path"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var execLauncher = rule{
	Rule: Rule{
		Name:     "exec-launcher",
		Severity: Medium,
		Summary:  "The programs list includes a program that can run arbitrary commands.",
		Why:      "The list limits which files can be started, not what they do. With a shell or an interpreter on it, it prevents very little.",
		Fix:      "List only the programs that do the work, or rely on the path and network rules and waive this finding.",
	},
	check: checkExecLauncher,
}

var (
	launchers = []string{
		"sh", "bash", "dash", "zsh", "ksh", "fish", "busybox", "env", "xargs", "find", "make", "git", "ssh", "sudo",
		"nice", "nohup", "timeout", "setsid", "stdbuf", "flock", "watch", "script", "strace", "gdb", "tar", "rsync",
		"vi", "vim", "less", "npm", "npx", "yarn", "pnpm", "pip", "pip3", "uv", "go", "cargo", "mvn", "gradle", "ld.so", "ld-linux*",
	}
	interpreters = []string{
		"python", "python2*", "python3*", "pypy*", "node", "nodejs", "deno", "bun", "perl", "ruby", "php", "lua", "java",
		"awk", "gawk", "mawk", "tclsh", "Rscript",
	}
)

func execAccess(program policy.Program) policy.Access {
	if strings.Contains(program.Name, "/") {
		return policy.Access{Verb: policy.Exec, Path: policy.Path(program.Name)}
	}
	return policy.Access{Verb: policy.Exec, Name: program.Name}
}

func programCause(program policy.Program) cause {
	return cause{fmt.Sprintf("programs %q", program.Name), program.Origin}
}

func checkExecLauncher(a *analysis) []violation {
	var violations []violation
	for _, program := range a.policy.Programs {
		effect := " can start other programs"
		if name := path.Base(program.Name); matchesAny(interpreters, name) {
			effect = " runs any code that it is given"
		} else if !matchesAny(launchers, name) {
			continue
		}
		if c := programCause(program); a.allows(execAccess(program)) {
			violations = append(violations, violation{cause: c, witness: execAccess(program), message: c.entry + effect})
		}
	}
	return violations
}
