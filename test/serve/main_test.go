// Package serve tests the built sbxc serve over HTTP, on the real kernel.
package serve

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const base = `capabilities = ["full_file", "spawn_process", "full_network"]
paths {
  write   = ["./"]
  scratch = ["/workspace/"]
  deny    = ["./**/.env"]
}
network {
  listen = [3000]
}
quota {
  timeout = "10m"
  disk    = "32MiB"
}`

// The tokens of two tenants and the operator.
const acme, globex, operator = "token-of-acme", "token-of-globex", "token-of-operator"

type object = map[string]any

// server is a running sbxc serve.
type server struct {
	*lab.Box
	cmd    *exec.Cmd
	url    string
	log    string
	exited chan struct{}
	client *http.Client
}

func addTemplate(b *lab.Box, name, body string) string {
	return b.Write(filepath.Join(b.Base, "templates", name+".sbx"), fmt.Sprintf("policy %q {\n%s\n}\n", name, body))
}

func serveArgs(b *lab.Box, flags ...string) []string {
	tokens := b.Write(filepath.Join(b.Base, "tokens"), fmt.Sprintf("acme sha256:%x\nglobex sha256:%x\noperator sha256:%x\n",
		sha256.Sum256([]byte(acme)), sha256.Sum256([]byte(globex)), sha256.Sum256([]byte(operator))))
	return append([]string{"serve", "--listen", "127.0.0.1:0", "--policies", filepath.Join(b.Base, "templates"), "--tokens", tokens}, flags...)
}

// launch starts a server with the template base, and does not wait for it.
func launch(b *lab.Box, flags ...string) *server {
	b.T.Helper()
	addTemplate(b, "base", base)
	log, err := os.CreateTemp(b.Base, "log")
	lab.Check(b.T, err)
	defer log.Close()
	s := &server{Box: b, log: log.Name(), exited: make(chan struct{}), client: &http.Client{Transport: &http.Transport{}, Timeout: 2 * time.Minute}}
	s.cmd = b.Command(lab.Sbxc(b.T), serveArgs(b, flags...)...)
	s.cmd.Stderr, s.cmd.SysProcAttr.Setsid = log, true
	lab.Check(b.T, s.cmd.Start())
	go func() { _ = s.cmd.Wait(); close(s.exited) }()
	b.T.Cleanup(s.stop)
	return s
}

func start(b *lab.Box, flags ...string) *server {
	b.T.Helper()
	s := launch(b, flags...)
	eventually(b.T, "the server listens", func() bool {
		if s.hasExited() {
			b.T.Fatalf("the server has exited:\n%s", b.Read(s.log))
		}
		if found := regexp.MustCompile(`msg=listening url=(\S+)\n`).FindStringSubmatch(b.Read(s.log)); found != nil {
			s.url = found[1]
		}
		return s.url != ""
	})
	return s
}

func (s *server) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// stop sends two signals, which skips the drain.
func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Process.Signal(syscall.SIGINT)
	<-s.exited
	s.client.CloseIdleConnections()
	if log := s.Read(s.log); strings.Contains(log, "panic") {
		s.T.Errorf("the server has panicked:\n%s", log)
	}
}

func (s *server) workspaces() []string {
	found, err := filepath.Glob(s.Path("~/.local/state/sbxc-workspaces/*"))
	lab.Check(s.T, err)
	return found
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// try sends a request. The route is METHOD PATH, the body is text or a value for JSON, and the headers are pairs.
func (s *server) try(route string, body any, headers ...string) (*http.Response, error) {
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		if text = string(encoded); err != nil {
			return nil, err
		}
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, s.url+path, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return s.client.Do(request)
}

func (s *server) fetch(route string, body any, headers ...string) (status int, text string) {
	s.T.Helper()
	response, err := s.try(route, body, headers...)
	lab.Check(s.T, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	lab.Check(s.T, err)
	return response.StatusCode, string(content)
}

// expect returns the body of a response that must have a status.
func (s *server) expect(status int, route string, body any, headers ...string) string {
	s.T.Helper()
	got, text := s.fetch(route, body, headers...)
	if got != status {
		s.T.Fatalf("%s with %q: status %d, want %d: %.500s\n%s", route, headers, got, status, text, s.Read(s.log))
	}
	return text
}

func key(token string) []string { return []string{"X-API-Key", token} }

type sandbox struct {
	*server
	SandboxID, EnvdAccessToken, TrafficAccessToken string
	StartedAt, EndAt                               time.Time
}

func (s *server) create(token string) *sandbox {
	return s.createWith(token, object{"templateID": "base"})
}

func (s *server) createWith(token string, request object) *sandbox {
	s.T.Helper()
	box := &sandbox{server: s}
	lab.Check(s.T, json.Unmarshal([]byte(s.expect(http.StatusCreated, "POST /v2/sandboxes", request, key(token)...)), box))
	return box
}

// with returns the headers of a request to the sandbox.
func (b *sandbox) with(more ...string) []string {
	return append([]string{"E2b-Sandbox-Id", b.SandboxID, "X-Access-Token", b.EnvdAccessToken}, more...)
}

func (b *sandbox) workspace() string { return b.Path("~/.local/state/sbxc-workspaces/" + b.SandboxID) }

const startRoute = "POST /process.Process/Start"

func script(text string) string {
	return string(connect.Envelope(object{"process": object{"cmd": "sh", "args": []string{"-c", text}}}))
}

// spawn starts a script, and returns the stream of its events, unread.
func (b *sandbox) spawn(text string, headers ...string) io.ReadCloser {
	b.T.Helper()
	response, err := b.try(startRoute, script(text), append(b.with("Content-Type", connect.StreamType), headers...)...) //nolint:bodyclose // The cleanup does.
	lab.Check(b.T, err)
	b.T.Cleanup(func() { response.Body.Close() })
	equal(b.T, "the status of a stream", response.StatusCode, http.StatusOK)
	return response.Body
}

// outcome is what a stream has said. exit is -1 without an end event.
type outcome struct {
	output  string
	exit    int
	failure connect.Error
}

func finish(t testing.TB, stream io.Reader) outcome {
	t.Helper()
	o, output := outcome{exit: -1}, new(bytes.Buffer)
	for {
		var prefix [5]byte
		_, err := io.ReadFull(stream, prefix[:])
		lab.Check(t, err)
		text := make([]byte, binary.BigEndian.Uint32(prefix[1:]))
		_, err = io.ReadFull(stream, text)
		lab.Check(t, err)
		var message struct {
			Error connect.Error
			Event struct {
				Data struct{ Stdout, Stderr []byte }
				End  *struct{ ExitCode int }
			}
		}
		lab.Check(t, json.Unmarshal(text, &message))
		output.Write(append(message.Event.Data.Stdout, message.Event.Data.Stderr...))
		if message.Event.End != nil {
			o.exit = message.Event.End.ExitCode
		} else if prefix[0] == 2 {
			o.output, o.failure = output.String(), message.Error
			return o
		}
	}
}

func (b *sandbox) run(text string) outcome {
	b.T.Helper()
	stream := b.spawn(text)
	defer stream.Close()
	return finish(b.T, stream)
}

// works shows that the sandbox still runs commands.
func (b *sandbox) works() {
	b.T.Helper()
	equal(b.T, "the outcome of echo", b.run("echo alive"), outcome{output: "alive\n"})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%.2000s", part, text)
		}
	}
}
