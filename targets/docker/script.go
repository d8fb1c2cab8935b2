package docker

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/targets/internal/shell"
)

// The Docker daemon follows symbolic links on the host, so a link in the workspace could
// expose any file. The prologue defines a function that refuses such paths.
const prologue = `set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
direct() {
	[ "$(realpath -- "$1" 2>/dev/null)" = "$1" ] && [ -e "$1" ] && return
	printf '%s: %s is missing, or is reached through a link\n' "$0" "$1" >&2
	exit 125
}
`

// script returns run.sh. It builds the arguments back to front, because "$@" is the only
// array in POSIX sh.
func (s *service) script() []byte {
	out := bytes.NewBufferString("#!/bin/sh\n" + s.Header("Usage: run.sh [COMMAND...]") + prologue + "\n")
	if len(s.command) > 0 {
		fmt.Fprintf(out, "[ $# -gt 0 ] || set -- %s\n", shell.Join(s.command...))
	}
	fmt.Fprintf(out, "set -- -- %s \"$@\"\n", shell.Quote(s.image))
	prepend := func(option string) string { return fmt.Sprintf(`set -- --mount %s "$@"`, shell.Quote(option)) }
	for _, m := range s.binds {
		fmt.Fprintf(out, "direct %s\n", shell.Quote(m.Path))
	}
	for _, abs := range s.onHost(s.plan.Protected) {
		fmt.Fprintf(out, "if [ -e %[1]s ]; then\n\tdirect %[1]s\n\t%s\nfi\n", shell.Quote(abs), prepend(bind(abs, abs, false)))
	}
	for _, abs := range s.onHost(s.plan.Denied) {
		fmt.Fprintf(out, "if [ -d %[1]s ]; then\n\t%s\nelif [ -e %[1]s ]; then\n\t%[3]s\nfi\n",
			shell.Quote(abs), prepend("type=tmpfs,"+field("target", abs)+",readonly"), prepend(bind("/dev/null", abs, false)))
	}
	out.WriteString("\nexec docker run --rm --interactive \\\n\t--security-opt \"seccomp=$here/" + profileFile + "\" \\\n")
	for _, words := range s.arguments() {
		fmt.Fprintf(out, "\t%s \\\n", shell.Join(words...))
	}
	out.WriteString("\t\"$@\"\n")
	return out.Bytes()
}

// onHost returns the paths whose existence the script can check on the host.
func (s *service) onHost(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(abs string) bool { return !s.plan.OnHost(abs) })
}

func (s *service) arguments() [][]string {
	lines := [][]string{
		{"--security-opt", "no-new-privileges"}, {"--cap-drop", "ALL"}, {"--read-only"}, {"--ipc", "private"}, {"--cgroupns", "private"},
		{"--user", s.user}, {"--workdir", s.Layout.Workspace},
	}
	add := func(flag string, values ...string) {
		for _, value := range values {
			lines = append(lines, []string{flag, value})
		}
	}
	if s.runtime != "" {
		add("--runtime", s.runtime)
	}
	if !s.connected {
		add("--network", "none")
	}
	add("--publish", s.published...)
	cgroup, ulimits := s.limits()
	for _, l := range cgroup {
		add(l.flag, fmt.Sprint(l.value))
	}
	for _, l := range ulimits {
		add("--ulimit", fmt.Sprintf("%s=%d:%[2]d", l.key, l.value))
	}
	for _, m := range s.binds {
		add("--mount", bind(m.Path, m.Path, m.Writable()))
	}
	add("--tmpfs", s.tmpfs...)
	add("--env", s.variables...)
	return lines
}

func bind(source, target string, writable bool) string {
	option := "type=bind," + field("source", source) + "," + field("target", target)
	if !writable {
		option += ",readonly"
	}
	return option
}

// field formats one field of --mount, whose value is a CSV record.
func field(key, value string) string {
	if text := key + "=" + value; strings.ContainsAny(value, ",\"") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return key + "=" + value
}
