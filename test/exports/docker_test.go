//go:build linux && cluster

package exports

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// createRequest is the part of a request to create a container that the tests read.
type createRequest struct {
	Image, User, WorkingDir string
	Cmd, Env                []string
	HostConfig              struct {
		NetworkMode, Runtime                    string
		ReadonlyRootfs                          bool
		CapDrop, SecurityOpt                    []string
		Memory, MemorySwap, CPUQuota, PidsLimit int64
		Tmpfs                                   map[string]string
		Mounts                                  []dockerMount
	}
}

type dockerMount struct {
	Type, Source, Target string
	ReadOnly             bool
}

// captureCreate runs the script with the real Docker client, against a mock engine that only
// records the request to create a container.
func captureCreate(b *lab.Box, e exported, args ...string) (c createRequest, outcome lab.Outcome) {
	socket := filepath.Join(b.Dir(b.Base), "engine.sock")
	listener, err := net.Listen("unix", socket)
	lab.Check(b.T, err)
	bodies := make(chan []byte, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Api-Version", "1.47"); strings.HasSuffix(r.URL.Path, "/containers/create") {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
			http.Error(w, "noted", http.StatusInternalServerError)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	cmd := b.Command(e.path("run.sh"), args...)
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"), "DOCKER_HOST=unix://"+socket, "CI=yes", "OTHER=1")
	if outcome = b.Finish(cmd); len(bodies) > 0 {
		lab.Check(b.T, json.Unmarshal(<-bodies, &c))
	}
	return c, outcome
}

func compose(b *lab.Box, e exported) lab.Outcome {
	b.T.Helper()
	cmd := b.Command(lab.Program(b.T, "docker-compose"), "config", "--format", "json")
	cmd.Dir = e.dir
	return b.Finish(cmd).Exits(0).Quiet()
}

func TestComposeAcceptsTheExamples(t *testing.T) {
	b := ownBox(t)
	for _, file := range examples(b) {
		compose(b, exportFile(b, "docker", file)).Shows(`"read_only": true`)
	}
}

func TestDockerAndComposeMatchThePolicy(t *testing.T) {
	b := ownBox(t)
	b.Workspace = b.Path(oddName + ",readonly=false")
	createFiles(b)
	e := exportOf(b, "docker", filePolicy+`isolation = "gvisor"
		quota {
			memory = "64MiB"
			cpu    = 0.5
		}
		env {
			pass = ["CI"]
			set  = { ODD = `+hcl(oddValue)+` }
		}`, "--image", "example.com/a:1", "--", "echo", oddValue)

	c, outcome := captureCreate(b, e)
	outcome.Says("noted")
	host := c.HostConfig
	got := []any{c.Image, c.Cmd, c.WorkingDir, host.NetworkMode, host.Runtime, host.ReadonlyRootfs, host.CapDrop, host.Memory, host.MemorySwap, host.CPUQuota, host.PidsLimit}
	want := []any{"example.com/a:1", []string{"echo", oddValue}, b.Workspace, "none", "runsc", true, []string{"ALL"}, int64(64 << 20), int64(64 << 20), int64(50000), int64(256)}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !slices.Contains(c.Env, "ODD="+oddValue) || !slices.Contains(c.Env, "CI=yes") || slices.Contains(c.Env, "OTHER=1") {
		t.Errorf("the variables are %q", c.Env)
	}
	if !strings.Contains(strings.Join(host.SecurityOpt, " "), `"defaultAction":"SCMP_ACT_ERRNO"`) || !strings.Contains(host.Tmpfs["/tmp"], "size=") {
		t.Errorf("the filter or the scratch is missing: %+v", host)
	}
	bind := func(name string, readOnly bool) dockerMount {
		return dockerMount{"bind", b.Path(name), b.Path(name), readOnly}
	}
	mounts := []dockerMount{
		bind("~/docs", true), bind("./", false), bind("./tools", false),
		{"bind", "/dev/null", b.Path("token"), true}, {"tmpfs", "", b.Path("keys"), true}, bind("./config", true),
	}
	if !slices.Equal(host.Mounts, mounts) {
		t.Errorf("got %+v, want %+v", host.Mounts, mounts)
	}
	if c, _ = captureCreate(b, e, "--privileged"); !slices.Equal(c.Cmd, []string{"--privileged"}) {
		t.Errorf("the command is %q", c.Cmd)
	}

	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Source string }
			NetworkMode string `json:"network_mode"`
		}
	}
	// Compose prints a file that it could read again, so a literal $ stays doubled.
	lab.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(compose(b, e).Stdout, "$$", "$")), &project))
	if s := project.Services["test"]; s.Command[1] != oddValue || s.Environment["ODD"] != oddValue || s.Volumes[1].Source != b.Workspace || s.NetworkMode != "none" {
		t.Errorf("the service is %+v", s)
	}

	b.Host("rm -r config")
	b.Link("./config", b.Path("~/.ssh"))
	_, outcome = captureCreate(b, e)
	outcome.Exits(125).Says("reached through a link").Hides("noted")
}

func TestDockerPublishesOnLoopback(t *testing.T) {
	b := ownBox(t)
	e := exportOf(b, "docker", allCapabilities+`egress "a" { hosts = ["a.example.com"] }`+"\n"+`network { listen = [3000] }`)
	compose(b, e).Shows(`"host_ip": "127.0.0.1"`).Hides("network_mode")
	e.listsGap("connect example.org:443")
}
