package inventory_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
)

// load returns the last policy of a file, as if the file were dir/p.sbx.
func load(t *testing.T, text string) lint.Subject {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.sbx")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return lint.Subject{Policy: file.Policies[len(file.Policies)-1], File: "dir/p.sbx"}
}

func encode(t *testing.T, p inventory.Policy) string {
	t.Helper()
	data, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

const everyKind = `policy "p" {
  extends      = ["std/secrets"]
  capabilities = ["file_read", "file_write", "network_read", "spawn_process", "environment_access"]
  programs     = ["git"]
  paths {
    read    = ["./docs"]
    write   = ["./out/"]
    execute = ["/opt/tool"]
    scratch = ["~/.cache/x/"]
    state   = ["~/.local/x/"]
  }
  egress "api" {
    hosts = ["a.example.com",
    "b.example.com"]
    ports = [443, "8000-8100"]
  }
  network {
    listen  = [3000]
    sockets = ["/run/x.sock"]
    deny    = ["c.example.com"]
  }
  env {
    pass = ["CI"]
    set  = { A = "b" }
  }
  secret "KEY" {
    env    = "API_KEY"
    egress = ["api"]
  }
  syscalls { allow = ["ptrace"] }
  quota {
    cpu     = 0.5
    timeout = "2m"
  }
}`

func TestEveryKindOfGrantHasItsLine(t *testing.T) {
	p := inventory.Describe(load(t, strings.Replace(everyKind, `"network_read"`, `"network_read", "network_write"`, 1)))
	var got []string
	for _, g := range p.Grants {
		got = append(got, fmt.Sprintf("%s %s %s:%d", g.Kind, g.Target, g.File, g.Line))
		if g.Kind == inventory.Secret && (g.Value != "env API_KEY" || len(g.Hosts) != 2) {
			t.Errorf("got %+v", g)
		}
	}
	want := []string{
		"system  dir/p.sbx:1", "read ./docs dir/p.sbx:6", "write ./out/ dir/p.sbx:7", "execute /opt/tool dir/p.sbx:8",
		"scratch ~/.cache/x/ dir/p.sbx:9", "state ~/.local/x/ dir/p.sbx:10", "egress a.example.com dir/p.sbx:13",
		"egress b.example.com dir/p.sbx:14", "listen 3000 dir/p.sbx:18", "socket /run/x.sock dir/p.sbx:19", "env CI dir/p.sbx:23",
		"env_set A dir/p.sbx:24", "secret KEY dir/p.sbx:26", "program git dir/p.sbx:4", "spawn  dir/p.sbx:3", "syscall ptrace dir/p.sbx:30",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if first := p.Guards[0]; first.Preset != "std/secrets" || first.Line != 2 || !slices.Contains(p.Parents, "std/secrets") {
		t.Errorf("got %+v, and the parents %v", first, p.Parents)
	}
	if q := p.Quotas; q["cpu"] != 0.5 || q["timeout"] != 120 || q["memory"] != 512<<20 || q["upload"] != inventory.Unlimited {
		t.Errorf("got %v", q)
	}
	if text := encode(t, p); strings.Contains(text, "null") || !strings.Contains(text, `"upload":9007199254740991`) {
		t.Error(text)
	}
}

func TestEmptyPolicyHasNoNull(t *testing.T) {
	text := encode(t, inventory.Describe(load(t, `policy "p" {}`)))
	if strings.Contains(text, "null") || !strings.Contains(text, `"labels":{},"parents":[],"capabilities":[],"programs":["*"],"isolation":"process"`) {
		t.Error(text)
	}
}

func TestCredentialsAreConcealed(t *testing.T) {
	text := encode(t, inventory.Describe(load(t, `policy "p" {
  description  = "Log in with glpat-`+strings.Repeat("a1B2", 6)+`"
  capabilities = ["full_network"]
  env { set = { A = "ghp_`+strings.Repeat("a1B2", 9)+`", DB_PASSWORD = "a1B2a1B2\"a1B2" } }
  egress "e" { hosts = ["example.com"] }
  secret "S" {
    command = ["login", "--key=sk-`+strings.Repeat("a1B2", 7)+`"]
    egress  = ["e"]
  }
}`)))
	if strings.Contains(text, "a1B2") || !strings.Contains(text, "command login --key=********") {
		t.Error(text)
	}
}
