package compile_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// probe is a policy that uses one feature. A difference in a wider feature,
// such as files that are not confined at all, counts for it too.
type probe struct {
	meaning, body string
	wider         []export.Feature
}

func probes() map[export.Feature]probe {
	files, network := []export.Feature{export.Paths}, []export.Feature{export.Addresses}
	paths := func(lists ...string) string { return everyCapability + "paths {\n" + strings.Join(lists, "\n") + "\n}" }
	egress := func(lines ...string) string {
		return everyCapability + "egress \"a\" {\n" + strings.Join(lines, "\n") + "\n}\n"
	}
	const editing, address, tcp = `write = ["./"]`, `hosts = ["203.0.113.7"]`, "ports = [443]\nprotocol = \"tcp\""
	all := map[export.Feature]probe{
		export.Paths:     {"only granted paths", paths(editing, `read = ["~/docs"]`), nil},
		export.Delete:    {"writing without `file_delete`", `capabilities = ["file_write"]` + "\npaths { " + editing + " }", files},
		export.Execute:   {"code only from `execute`", paths(editing, `execute = ["./bin"]`), files},
		export.Deny:      {"`deny` inside a grant", paths(editing, `deny = ["./a/key"]`), files},
		export.Protect:   {"`protect` inside a grant", paths(editing, `protect = ["./.git/hooks"]`), files},
		export.Globs:     {"`**/.env`", paths(editing, `deny = ["**/.env"]`), files},
		export.Git:       {"git's rules", paths(editing, `git = ["./"]`), files},
		export.Undo:      {"`undo`", paths(editing) + "\nundo {}", nil},
		export.Links:     {"a link widens no grant", paths(`read = ["./docs"]`), files},
		export.Scratch:   {"private scratch", "", files},
		export.State:     {"state that is kept", paths(`state = ["~/.npm"]`), files},
		export.Sockets:   {"only granted Unix sockets", paths(editing) + "\n" + `network { sockets = ["/run/app.sock"] }`, nil},
		export.System:    {"only the system base", "", files},
		export.Imports:   {"modules only from granted paths", "", files},
		export.Programs:  {"`programs`", `programs = ["python3"]`, nil},
		export.Spawn:     {"no child processes", "", nil},
		export.Syscalls:  {"the filter", `syscalls { deny = ["chmod"] }`, nil},
		export.Processes: {"no other processes", "", nil},
		export.Addresses: {"only granted addresses", egress(address, tcp), nil},
		export.Ports:     {"only granted ports", egress(address, tcp), network},
		export.Names:     {"only granted names", egress(`hosts = ["*.example.com"]`, tcp), network},
		export.DNS:       {"no data in lookups", egress(`hosts = ["*.example.com"]`, tcp), nil},
		export.Requests:  {"methods and paths", egress(address, `methods = ["GET"]`), network},
		export.Protocols: {"only the rule's protocol", egress(address), network},
		export.Approve:   {"`approve`", egress(address, "approve = true"), network},
		export.Localhost: {"the host's `localhost`", egress(`hosts = ["localhost"]`, tcp), []export.Feature{export.Ports, export.Listen}},
		export.Listen:    {"`listen`", everyCapability + "network { listen = [3000] }", []export.Feature{export.Localhost}},
		export.Secrets:   {"`secret`", egress(`hosts = ["a.example.com"]`) + "secret \"KEY\" {\nenv = \"KEY\"\negress = [\"a\"]\n}", nil},
		export.Env:       {"only passed variables", everyCapability + `env { pass = ["CI"] }`, nil},
		export.Isolation: {"`gvisor`", `isolation = "gvisor"`, nil},
		export.Input:     {"`input`", `input { max_size = "1KB" }`, nil},
		export.Output:    {"`output`", `output { redact = ["stdout"] }`, nil},
		export.Pool:      {"`pool`", `pool "a" { sandboxes = 1 }`, nil},
	}
	values := map[policy.Unit]string{policy.Bytes: `"64MiB"`, policy.BytesPerSecond: `"1MB/s"`, policy.Nanoseconds: `"5s"`, policy.Millicores: "1", policy.Count: "100"}
	for _, name := range policy.QuotaNames() {
		all[export.Quota(name)] = probe{"", egress(address, tcp) + fmt.Sprintf("quota { %s = %s }", name, values[name.Unit()]), nil}
	}
	return all
}

func coverageTable(t *testing.T) string {
	var table strings.Builder
	row := func(cells ...string) {
		table.WriteString(strings.ReplaceAll("| "+strings.Join(cells, " | ")+" |\n", "  ", " "))
	}
	header := []string{"feature", "what the policy says"}
	for _, target := range compile.Targets() {
		header = append(header, "`"+string(target)+"`")
	}
	row(header...)
	row(slices.Repeat([]string{"---"}, len(header))...)
	all := probes()
	for _, feature := range export.Features() {
		probe, ok := all[feature]
		if !ok {
			t.Fatalf("the feature %s has no probe", feature)
		}
		cells, counted := []string{"`" + string(feature) + "`", probe.meaning}, append(probe.wider, feature)
		for _, target := range compile.Targets() {
			switch result := exportOf(t, probe.body, target); {
			case mentions(result.Gaps, counted...):
				cells = append(cells, "**gap**")
			case mentions(result.Losses, counted...):
				cells = append(cells, "less")
			default:
				cells = append(cells, "yes")
			}
		}
		row(cells...)
	}
	return table.String()
}

// The manual's table is generated from what each exporter reports for each feature's probe.
func TestTheManualsTableIsCurrent(t *testing.T) {
	const page, begin, end = "../docs/exports.md", "<!-- generated: make export-table -->\n", "<!-- end of generated -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(text), begin)
	shown, after, found := strings.Cut(rest, end)
	switch table := coverageTable(t); {
	case !found:
		t.Fatal("the page lacks the markers around the table")
	case shown == table:
	case os.Getenv("SBXC_UPDATE_DOCS") == "":
		t.Errorf("the table is stale; run make export-table. It should be:\n%s", table)
	default:
		if err := os.WriteFile(page, []byte(before+begin+table+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
