package compat

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// TestJSONKeys has the built command write each of its JSON formats, with inputs that
// bring out the optional keys too.
func TestJSONKeys(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		prepareMachine(t, b)
		copyIn(b, "testdata/inputs", "./")
		c := &keyCollector{b, entries{}}
		c.bundles()
		c.checkingCommands()
		c.exports()
		c.runs()
		c.mcp()
		c.add("audit-log", b.Read(dataDir+"/audit.jsonl"))
		c.add("audit-show", b.Sbxc("audit", "show", "--format", "json").Exits(0).Stdout)
		checkListing(t, "testdata/json.txt", c.found)
	})
}

type keyCollector struct {
	*lab.Box
	found entries
}

// add collects the keys of a sequence of JSON documents.
func (c *keyCollector) add(format, text string) {
	c.T.Helper()
	if err := addKeys(c.found, format, text); err != nil {
		c.T.Fatalf("%s: %v\n%s", format, err, text)
	}
}

func (c *keyCollector) bundles() {
	for _, name := range []string{"agent", "everything", "bare"} {
		c.Sbxc("compile", name+".sbx", "-o", name).Exits(0)
		for _, file := range []string{"manifest.json", "cgroup.json", "ebpf.json", "network.json", "seccomp.json"} {
			c.add("bundle/"+file, c.Read(name+"/"+file))
		}
	}
}

func (c *keyCollector) checkingCommands() {
	commit(c.Box, "sandbox.sbx", c.Read("bare.sbx"))
	c.Write("sandbox.sbx", c.Read("everything.sbx"))
	// Artifacts that do not match their policy make a comparison undecided.
	c.Host("cp -r bare edited; cp agent/cgroup.json edited; cd edited; sha256sum $(cut -c67- SHA256SUMS) >../sums; mv ../sums SHA256SUMS")
	lint := []string{"lint", "sandbox.sbx", "careless.sbx", "edited", "--base", "HEAD", "--boundary", c.Write("~/boundary.sbx", c.Read("boundary.sbx")), "--format"}
	c.add("lint", c.Sbxc(append(lint, "json")...).Exits(1).Stdout)
	c.add("lint-sarif", c.Sbxc(append(lint, "sarif")...).Exits(1).Stdout)
	c.add("diff", c.Sbxc("diff", "agent.sbx", "everything.sbx", "--format", "json").Exits(1).Stdout)
	c.add("diff", c.Sbxc("diff", "everything.sbx", "agent.sbx", "--format", "json").Exits(1).Stdout)
}

func (c *keyCollector) exports() {
	for _, target := range []string{"oci", "docker", "systemd"} {
		c.Sbxc("compile", "everything.sbx", "-o", target, "--target", target, "--workspace", "/srv/app", "--home", "/var/lib/app", "--accept-gaps", "--", "true").Exits(0)
		c.add("export.json", c.Read(target+"/export.json"))
	}
}

func (c *keyCollector) runs() {
	run := func(status int, args ...string) {
		c.Sbxc(append([]string{"run", "--report", c.Path("~/report.json")}, args...)...).Exits(status)
		c.add("run-report", c.Read("~/report.json"))
	}
	const approver = "cat >>~/questions"
	c.Write("out/edited", "1")
	c.Write("out/deleted", "1")
	run(0, "--tenant", "acme", "--approver", approver, "agent", "--", "sh", "-c", `
		for _ in 1 2; do curl -s http://localhost:8080/forbidden; done
		curl -s -H "Authorization: Bearer $API_TOKEN" http://localhost:8080/v1/models
		curl -s -d x http://localhost:8080/deploy`)
	run(0, "--approver", "false", "agent", "--", "curl", "-s", "-d", "x", "http://localhost:8080/deploy")
	// A file that the host changes during the review is skipped, and its staged version is kept.
	run(0, "--review", "--approver", "cat >>~/questions; echo host >out/edited", "agent", "--",
		"sh", "-c", "echo 2 >out/edited; echo 2 >out/created; rm out/deleted")
	run(137, "bounded.sbx", "--", "sh", "-c", "echo more than the quota allows; sleep 20")
	run(127, "bounded.sbx", "--", "no-such-program")
	run(2, "agent", "--", "sh", "-c", "echo protected >out/signed")
	lab.Program(c.T, "crun")
	run(0, "--runtime", "crun", "bounded.sbx", "--", "true")
	c.add("approver-input", c.Read("~/questions"))

	sign(c.Box, "agent")
	run(0, "--signers", "allowed_signers", "agent", "--", "sh", "-c", ":")
}

func (c *keyCollector) mcp() {
	for policy, calls := range map[string][]string{
		"agent": {
			`{"name": "run", "arguments": {"command": ["curl", "-s", "http://localhost:8080/forbidden"], "stdin": "x"}}`,
			`{"name": "run", "arguments": {"command": ["sh", "-c", "echo protected >out/signed"]}}`,
			`{"name": "explain", "arguments": {"access": "read /srv/data"}}`,
		},
		"bounded.sbx": {`{"name": "run", "arguments": {"command": ["sh", "-c", "echo more than the quota allows; sleep 20"]}}`},
	} {
		server := c.Command(lab.Sbxc(c.T), "mcp", policy)
		in, err := server.StdinPipe()
		lab.Check(c.T, err)
		out, err := server.StdoutPipe()
		lab.Check(c.T, err)
		lab.Check(c.T, server.Start())
		replies, id := bufio.NewReader(out), 0
		request := func(method, params string) string {
			id++
			fmt.Fprintf(in, `{"jsonrpc": "2.0", "id": %d, "method": %q, "params": %s}`+"\n", id, method, params)
			reply, err := replies.ReadString('\n')
			lab.Check(c.T, err)
			return reply
		}
		c.add("mcp-initialize", request("initialize", `{"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}`))
		fmt.Fprintln(in, `{"jsonrpc": "2.0", "method": "notifications/initialized"}`)
		c.add("mcp-tools", request("tools/list", "{}"))
		c.add("mcp-error", request("tools/call", `{"name": "no-such-tool"}`))
		for _, call := range calls {
			var tool struct{ Name string }
			lab.Check(c.T, json.Unmarshal([]byte(call), &tool))
			c.add("mcp-"+tool.Name, request("tools/call", call))
		}
		in.Close()
		lab.Check(c.T, server.Wait())
	}
}

// enumerated lists the keys whose values a program can switch on.
var enumerated = []string{
	"action", "area", "backing", "cause", "effect", "event", "hook", "isolation", "kind", "level", "protocol", "rule", "severity", "verdict", "want",
}

// addKeys adds an entry for each key, with the type of its value, and for each
// enumerated value.
func addKeys(into entries, format, text string) error {
	var visit func(path, key string, value any)
	visit = func(path, key string, value any) {
		var kind string
		switch value := value.(type) {
		case nil:
			return
		case map[string]any:
			kind = "object"
			// The keys of the layout's links are the paths of this machine.
			if key != "links" {
				for name, member := range value {
					visit(path+"."+name, name, member)
				}
			}
		case []any:
			kind = "array"
			for _, element := range value {
				visit(path+"[]", key, element)
			}
		case string:
			kind = "string"
			if slices.Contains(enumerated, key) {
				into[fmt.Sprintf("%s %s = %q", format, path, value)] = true
			}
		case float64:
			kind = "number"
		case bool:
			kind = "boolean"
		}
		into[format+" "+path+" "+kind] = true
	}
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit("$", "", document)
	}
}

func TestJSONCheckReportsIncompatibleChanges(t *testing.T) {
	const (
		document = `{"exit": 0, "cause": "exit", "denials": [{"reason": "no rule"}]}`
		listing  = "x $.exit number\nx $.cause = \"exit\"\nx $.denials[].reason string\n"
	)
	for _, c := range []struct{ before, after, want string }{
		{`"no rule"`, `"reworded", "added": true`, ""},
		{`"reason"`, `"why"`, "x $.denials[].reason string"},
		{`0`, `"0"`, "x $.exit number"},
		{`: "exit"`, `: "exited"`, `x $.cause = "exit"`},
	} {
		current := entries{}
		lab.Check(t, addKeys(current, "x", strings.Replace(document, c.before, c.after, 1)))
		if got := strings.Join(missingEntries(listing, current), "\n"); got != c.want {
			t.Errorf("%q to %q: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}
