package compat

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	current := entries{}
	var visit func(command ...string)
	visit = func(command ...string) {
		help, err := exec.Command(lab.Sbxc(t), append(slices.Clone(command[1:]), "--help")...).Output()
		lab.Check(t, err)
		for _, subcommand := range parseHelp(strings.Join(command, " "), string(help), current) {
			visit(append(slices.Clone(command), subcommand)...)
		}
	}
	visit("sbxc")
	checkListing(t, "testdata/flags.txt", current)
}

// flagLine matches a flag's shorthand, name, value and optional-value mark. Two spaces
// separate them from the description.
var flagLine = regexp.MustCompile(`^  (?:(-\w), |    )(--[\w-]+)( \S.*?)?(\[=\S*\])?  `)

// parseHelp adds a command and its flags to the entries, and returns its subcommands.
func parseHelp(command, help string, into entries) (subcommands []string) {
	into[command] = true
	section := ""
	for line := range strings.Lines(help) {
		if !strings.HasPrefix(line, " ") {
			section = strings.TrimSpace(line)
			continue
		}
		if section == "Available Commands:" {
			subcommands = append(subcommands, strings.Fields(line)[0])
		}
		match := flagLine.FindStringSubmatch(line)
		if match == nil || !strings.HasSuffix(section, "Flags:") {
			continue
		}
		shorthand, name, value, optional := match[1], match[2], match[3], match[4]
		switch {
		case optional != "":
			into[command+" "+name+"[=VALUE]"] = true
		case value != "":
			into[command+" "+name+" VALUE"] = true
		default:
			into[command+" "+name] = true
		}
		if shorthand != "" {
			into[command+" "+name+" as "+shorthand] = true
		}
	}
	return subcommands
}

func TestFlagCheckReportsIncompatibleChanges(t *testing.T) {
	const (
		help = "Flags:\n" +
			"      --gaps LIST[=all]   accept these\n" +
			"  -o, --output DIR        write to DIR\n" +
			"      --strict            refuse more\n"
		listing = "x --gaps[=VALUE]\nx --output VALUE\nx --output as -o\nx --strict\n"
	)
	for _, c := range []struct{ before, after, want string }{
		{"DIR        write", "PATH   save", ""},
		{"    --strict", "-s, --strict", ""},
		{"--strict", "--exact", "x --strict"},
		{"--strict ", "--strict LEVEL", "x --strict"},
		{"-o,", "-d,", "x --output as -o"},
		{"[=all]", "", "x --gaps[=VALUE]"},
	} {
		current := entries{}
		parseHelp("x", strings.Replace(help, c.before, c.after, 1), current)
		if got := strings.Join(missingEntries(listing, current), "\n"); got != c.want {
			t.Errorf("%q to %q: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}
