package lang

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sbxc/sbxc/policy"
)

// memory is a Source whose files are all in /policies.
type memory map[string]string

func (memory) EvalSymlinks(path string) (string, error) { return path, nil }

func (m memory) ReadFile(path string) ([]byte, error) {
	text, ok := m[strings.TrimPrefix(path, "/policies/")]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func (m memory) load() (*File, error) { return Load("/policies/a.sbx", Options{Source: m}) }

// last loads a file that must be valid, and returns its last policy.
func (m memory) last(t testing.TB) *policy.Policy {
	t.Helper()
	file, err := m.load()
	if err != nil {
		t.Fatal(err)
	}
	return file.Policies[len(file.Policies)-1]
}

func text(source string) memory { return memory{"a.sbx": source} }

// inPolicy wraps the body of a policy that has every capability.
func inPolicy(body string) memory {
	return text(`policy "p" {
  capabilities = ["full_file", "full_network", "spawn_process", "environment_access", "database_read", "cache_access", "queue_publish"]
` + body + "\n}\n")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error: %.600v\nwant one with: %s", err, want)
	}
}

func decide(t *testing.T, p *policy.Policy, access string) policy.Decision {
	t.Helper()
	a, err := policy.ParseAccess(access)
	if err != nil {
		t.Fatal(err)
	}
	return p.Decider(policy.AssumedLayout()).Decide(a)
}

var ignoreOrigins = cmpopts.IgnoreTypes(policy.Origin{}, policy.Position{})

func TestEveryAttributeIsDecoded(t *testing.T) {
	got := memory{"args.json": `{"type": "object"}`, "a.sbx": `
policy "all" {
  description  = "Everything."
  capabilities = ["read_only", "file_write", "network_write", "environment_access", "queue_publish"]
  programs     = ["git", "./bin/../tool"]
  isolation    = "gvisor"
  system       = false
  paths {
    read    = ["./r"]
    write   = ["./w/"]
    execute = ["~/x"]
    scratch = ["/s"]
    state   = ["~/"]
    protect = ["./w/p"]
    deny    = ["**/*.key"]
  }
  egress "web" {
    hosts   = ["API.Example.com.", "10.0.0.0/8"]
    ports   = [80, "8000-8100"]
    methods = ["POST"]
    paths   = ["/v1/**"]
    private = true
    approve = true
  }
  egress "bus" {
    hosts    = ["bus.example.com"]
    protocol = "nats"
    subjects = ["jobs.>"]
  }
  network {
    deny    = ["*.example.org"]
    listen  = [3000]
    sockets = ["/run/app.sock"]
  }
  quota {
    memory    = "1.5GiB"
    cpu       = 0.1
    timeout   = "1h30m"
    processes = "unlimited"
    disk_read = "10MB/s"
    upload    = "0B"
  }
  env {
    pass = ["LC_*"]
    set  = { OUT = "./out", N = 1 }
  }
  secret "KEY" {
    command = ["gh", "auth", "token"]
    egress  = ["web"]
    ttl     = "5m"
  }
  syscalls {
    allow = ["@debug"]
    deny  = ["chmod"]
  }
  input {
    max_size = "100KB"
    schema   = "./args.json"
    reject   = ["\\.\\./"]
  }
  output { redact = ["stderr"] }
  pool "agents" {
    sandboxes = 5
    memory    = "2GiB"
    wait      = "30s"
  }
  test "t" { ask = ["spawn"] }
  waive "exec-launcher" {
    reason  = "Why."
    match   = "exec git"
    expires = "2027-06-30"
  }
}`}.last(t)
	want := &policy.Policy{
		Name: "all", Description: "Everything.", Isolation: policy.GVisor, NoSystem: true,
		Capabilities: []policy.CapabilityRule{
			{Name: policy.FileRead, Shorthand: "read_only"}, {Name: policy.NetworkRead, Shorthand: "read_only"}, {Name: policy.DatabaseRead, Shorthand: "read_only"},
			{Name: policy.FileWrite}, {Name: policy.NetworkWrite}, {Name: policy.EnvironmentAccess}, {Name: policy.QueuePublish},
		},
		Programs: []policy.Program{{Name: "git"}, {Name: "./tool"}},
		Paths: []policy.PathRule{
			{Kind: policy.PathRead, Path: "./r"}, {Kind: policy.PathWrite, Path: "./w/"}, {Kind: policy.PathExecute, Path: "~/x"},
			{Kind: policy.PathScratch, Path: "/s"}, {Kind: policy.PathState, Path: "~/"},
			{Kind: policy.PathProtect, Path: "./w/p"}, {Kind: policy.PathDeny, Path: "**/*.key"},
		},
		Egress: []policy.Egress{{
			Name: "web", Protocol: policy.HTTP, Hosts: []policy.HostRule{{Pattern: "api.example.com"}, {Pattern: "10.0.0.0/8"}},
			Ports:   []policy.PortRange{{First: 80, Last: 80}, {First: 8000, Last: 8100}},
			Methods: []policy.Method{"POST"}, Paths: []policy.URLPattern{"/v1/**"}, Private: true, Approve: true,
		}, {
			Name: "bus", Protocol: policy.NATS, Hosts: []policy.HostRule{{Pattern: "bus.example.com"}},
			Ports: []policy.PortRange{{First: 4222, Last: 4222}}, Subjects: []string{"jobs.>"},
		}},
		Network: policy.Network{
			Deny: []policy.HostRule{{Pattern: "*.example.org"}}, Listen: []policy.ListenRule{{Port: 3000}}, Sockets: []policy.SocketRule{{Path: "/run/app.sock"}},
		},
		Quotas: map[policy.QuotaName]policy.Limit{
			"memory": {Value: 3 << 29, Text: "1.5GiB"}, "cpu": {Value: 100, Text: "0.1"}, "timeout": {Value: int64(90 * time.Minute), Text: "1h30m"},
			"processes": {Unlimited: true, Text: "unlimited"}, "disk_read": {Value: 1e7, Text: "10MB/s"}, "upload": {Text: "0B"},
		},
		Env:      policy.Env{Pass: []policy.EnvPattern{{Pattern: "LC_*"}}, Set: []policy.EnvValue{{Name: "N", Value: "1"}, {Name: "OUT", Value: "./out"}}},
		Secrets:  []policy.Secret{{Name: "KEY", Command: []string{"gh", "auth", "token"}, Egress: []string{"web"}, TTL: 5 * time.Minute}},
		Syscalls: policy.Syscalls{Allow: []policy.SyscallRule{{Name: "@debug"}}, Deny: []policy.SyscallRule{{Name: "chmod"}}},
		Input:    &policy.Input{MaxSize: &policy.Limit{Value: 1e5, Text: "100KB"}, Schema: `{"type": "object"}`, Reject: []string{`\.\./`}},
		Output:   &policy.Output{Redact: []policy.Stream{policy.Stderr}},
		Pools:    []policy.Pool{{Name: "agents", Sandboxes: 5, Memory: 2 << 30, Wait: 30 * time.Second}},
		Tests:    []policy.Test{{Name: "t", Claims: []policy.Claim{{Access: policy.Access{Verb: policy.Spawn}, Want: policy.Ask}}}},
		Waivers:  []policy.Waiver{{Rule: "exec-launcher", Reason: "Why.", Match: "exec git", Expires: "2027-06-30"}},
	}
	if diff := cmp.Diff(want, got, ignoreOrigins); diff != "" {
		t.Error(diff)
	}
	if got, want := got.Egress[0].Hosts[1].Origin.Position, (policy.Position{File: "a.sbx", Line: 18, Column: 36}); got != want {
		t.Errorf("the second host is at %#v, want %#v", got, want)
	}
}

func TestVariablesAndLocals(t *testing.T) {
	source := text(`
variable "regions" {
  type    = list(string)
  default = ["eu"]
}
variable "cores" { default = 1 }
variable "name" { type = string }
variable "spare" { default = true }
locals {
  hosts  = distinct(concat([for r in var.regions : "${r}.${local.domain}" if r != "cn"], formatlist("%s.example.org", [var.name])))
  domain = lower("Example.com")
  idle   = 1
}
policy "p" {
  capabilities = ["network_read"]
  egress "api" { hosts = var.cores > 1 ? local.hosts : [] }
  quota { cpu = var.cores / 8 }
}`)
	load := func(vars map[string]string) (*File, error) {
		return Load("/policies/a.sbx", Options{Source: source, Vars: vars})
	}
	file, err := load(map[string]string{"regions": `["us", "cn", "us"]`, "cores": "2", "name": "x"})
	if err != nil {
		t.Fatal(err)
	}
	p := file.Policies[0]
	if diff := cmp.Diff([]any{
		[]policy.HostRule{{Pattern: "us.example.com"}, {Pattern: "x.example.org"}}, int64(250),
		[]policy.Variable{{Name: "regions", Value: `["us", "cn", "us"]`}, {Name: "cores", Value: "2"}, {Name: "name", Value: `"x"`}, {Name: "spare", Value: "true"}},
		[]policy.Declaration{{Name: "var.spare"}, {Name: "local.idle"}},
	}, []any{p.Egress[0].Hosts, p.Quota(policy.QuotaCPU).Value, p.Variables, p.Unused}, ignoreOrigins); diff != "" {
		t.Error(diff)
	}
	for want, vars := range map[string]map[string]string{
		"var.name has no value":                                 nil,
		`does not declare; did you mean "regions"`:              {"name": "x", "region": "eu"},
		"the value given for var.regions is not valid HCL":      {"name": "x", "regions": "eu,us"},
		"the value given for var.regions is not a list(string)": {"name": "x", "regions": "{}"},
	} {
		_, err := load(vars)
		wantError(t, err, want)
	}
}

func TestFunctions(t *testing.T) {
	for expr, want := range map[string]string{
		`format("%03d-%s", 7, upper("a"))`:                                           "007-A",
		`join(",", sort(toset(["b", "a", "b"])))`:                                    "a,b",
		`join(",", [for p in setproduct(["a", "b"], range(2)) : "${p[0]}${p[1]}"])`:  "a0,a1,b0,b1",
		`lookup(merge({ a = 1 }, { b = 2 }), "b", 0)`:                                "2",
		`regexreplace(trimsuffix("a.b.", "."), "\\.(.)", "-$1")`:                     "a-b",
		`jsonencode(jsondecode("[1, {\"a\": null}]"))`:                               `[1,{"a":null}]`,
		`join("", [{ n = "x" }, { n = "y" }][*].n)`:                                  "xy",
		`"%{for i, s in split(",", "a,b")}${i}${s}%{endfor}"`:                        "0a1b",
		`max([1, 5, 2]...) + tonumber("1") + length(flatten([[1], [2, [3]]]))`:       "9",
		`length(concat([for i in range(1000) : "a${i}"], [for i in range(9) : ""]))`: "1009",
		`coalesce(null, "x")`:                                                        "x",
	} {
		if got := inPolicy("description = " + expr).last(t).Description; got != want {
			t.Errorf("%s = %q, want %q", expr, got, want)
		}
	}
}

func TestErrorsAreReportedTogetherWithTheirLines(t *testing.T) {
	_, err := text("policy \"p\" {\n  qouta {}\n  paths {\n    read = [\"./a\", \"src\"]\n    deny = [\"./a**\"]\n  }\n}\n").load()
	diagnostics, _ := errors.AsType[Diagnostics](err)
	var got []string
	for _, d := range diagnostics {
		got = append(got, d.String()+"|"+strings.TrimSpace(d.Source))
	}
	if want := []string{"a.sbx:2|qouta {}", `a.sbx:4|read = ["./a", "src"]`, `a.sbx:5|deny = ["./a**"]`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%v", got, want, err)
	}
}

func TestAnErrorIsReportedOnce(t *testing.T) {
	for _, source := range []string{
		"policy \"p\" {\n capabilities = [\"file_raed\"]\n paths { read = [\"./a\"] }\n}",
		"policy \"p\" {\n paths { read = [\"./a\", \"./b\"] }\n}",
		"policy \"p\" {\n egress \"e\" { host = [] }\n}",
		"locals { a = 1 + \"x\" }\npolicy \"p\" {\n capabilities = local.a\n paths { read = [\"./a\"] }\n}",
		"policy \"a\" {\n paths { deny = [\"./a**\"] }\n}\npolicy \"b\" { extends = [\"a\"] }",
	} {
		_, err := text(source).load()
		if diagnostics, _ := errors.AsType[Diagnostics](err); len(diagnostics) != 1 {
			t.Errorf("%s\nhas %d errors: %v", source, len(diagnostics), err)
		}
	}
}

func TestSelectingAPolicy(t *testing.T) {
	file, err := Load("../testdata/policies/tools.sbx", Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.Policy("")
	wantError(t, err, "contains several policies (untrusted-code, summarise)")
	_, err = file.Policy("summarize")
	wantError(t, err, `did you mean "summarise"?`)
	if p, err := file.Policy("summarise"); err != nil || p.Name != "summarise" {
		t.Errorf("got %v, %v", p, err)
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, link := strings.CutPrefix(content, "-> "); link {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
