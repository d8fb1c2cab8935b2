// Package scaffold writes a first policy for a project.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/lang"
)

// FileName is the name of the file that [Write] creates.
const FileName = "sandbox" + lang.Extension

// Written describes a new policy.
type Written struct {
	Path string
	// Command starts the agent, or else runs the project's tests.
	Command string
	// Notes say what the policy leaves to its author.
	Notes []string
}

// toolchain is a kind of project.
type toolchain struct {
	// name is that of its preset.
	name string
	// markers pairs a file that identifies the kind of project with the command that runs its tests.
	markers [][2]string
	// memory, in GiB, and processes are quotas that suit a build and its tests.
	memory, processes int
	// dependencies are the directories that hold other people's code, besides node_modules.
	dependencies []string
	// commands are the programs that such a project is built with.
	commands []string
	settings func(ctx context.Context, dir string) registries
}

var toolchains = []toolchain{
	{"go", [][2]string{{"go.mod", "go test ./..."}, {"go.work", "go test work"}}, 4, 1024, []string{"./vendor"}, []string{"go"}, goSettings},
	{"node", [][2]string{{"package.json", "npm test"}}, 4, 1024, nil, []string{"node", "npm", "pnpm", "yarn"}, nodeSettings},
	{"python", [][2]string{
		{"uv.lock", "uv run pytest"},
		{"pyproject.toml", "python3 -m pytest"}, {"setup.py", "python3 -m pytest"}, {"setup.cfg", "python3 -m pytest"},
		{"requirements.txt", "python3 -m pytest"}, {"Pipfile", "python3 -m pytest"},
	}, 4, 1024, []string{"./.venv", "./venv"}, []string{"python3", "uv", "uvx", "poetry"}, pythonSettings},
	{"rust", [][2]string{{"Cargo.toml", "cargo test"}}, 8, 2048, []string{"./target"}, []string{"cargo", "rustc"}, rustSettings},
	{"java", [][2]string{
		{"gradlew", "./gradlew test"}, {"pom.xml", "mvn test"}, {"build.gradle", "gradle test"}, {"build.gradle.kts", "gradle test"},
		{"settings.gradle", "gradle test"}, {"settings.gradle.kts", "gradle test"},
	}, 8, 2048, nil, []string{"java", "mvn", "gradle"}, javaSettings},
}

// Write creates a policy in a project's directory, unless one exists. agent is one of [Agents], or empty.
func Write(ctx context.Context, dir, agent string) (*Written, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, FileName)
	errExists := fmt.Errorf("%s already exists, and init never overwrites; move or delete it first", path)
	if _, err := os.Lstat(path); err == nil {
		return nil, errExists
	}
	plan := inspect(ctx, abs)
	if agent != "" {
		if err := plan.addAgent(agent); err != nil {
			return nil, err
		}
	}
	if err := plan.addTools(ctx, abs); err != nil {
		return nil, err
	}
	text, err := lang.Format(path, plan.render())
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil, errExists
	} else if err != nil {
		return nil, err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &Written{Path: path, Command: plan.command, Notes: plan.notes}, nil
}

// plan is what a project's policy will say.
type plan struct {
	name, command     string
	memory, processes int
	found             []detected
	except, notes     []string
	// read and execute are grants of what this machine has in places that no preset knows.
	read, execute []string
	// exceptsTracked says that except has an entry for every copy of a tracked file.
	exceptsTracked bool
	timeout        string
	// agent is nil in a policy for builds alone.
	agent *agentPlan
}

// detected is a toolchain that the project uses.
type detected struct {
	toolchain string
	registries
}

func inspect(ctx context.Context, dir string) plan {
	p := plan{name: suggest.PolicyName(filepath.Base(dir)), memory: 4, processes: 1024, timeout: "30m"}
	p.except = []string{"**/node_modules", "**/" + dotenvTemplate}
	candidates := partsOf(dir)
	for _, t := range toolchains {
		parts, command := t.locate(dir, candidates)
		if parts == nil {
			continue
		}
		if p.command == "" || parts[0] == "." && strings.HasPrefix(p.command, inPart) {
			p.command = command
		}
		p.memory, p.processes = max(p.memory, t.memory), max(p.processes, t.processes)
		for _, part := range parts {
			for _, name := range t.dependencies {
				p.except = append(p.except, "./"+path.Join(part, name))
			}
		}
		r := t.settings(ctx, filepath.Join(dir, parts[0]))
		if len(r.servers) == 0 {
			fix := "fill"
			if r.offline {
				fix = "the packages that this machine has are readable, and for others fill"
			}
			r.notes = append(r.notes, fmt.Sprintf("the %s settings name no package host, so the policy grants none; %s in the commented egress %q", t.name, fix, t.name+"-packages"))
		}
		p.found, p.notes = append(p.found, detected{t.name, r}), append(p.notes, r.notes...)
	}
	p.exceptTrackedDotenv(ctx, dir)
	if p.found == nil {
		p.command = "make"
		p.notes = append(p.notes, "found no Go, Node, Python, Rust or Java project here, so the policy has only the system's programs")
	}
	return p
}
