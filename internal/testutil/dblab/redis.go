package dblab

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// Redis is a server whose default user and whose user app have [Password].
type Redis struct {
	Port, TLSPort uint16
	t             testing.TB
}

// StartRedis listens on 127.0.0.1, and on any other addresses of the test's own network.
func StartRedis(t testing.TB, others ...string) *Redis {
	t.Helper()
	r := &Redis{Port: freePort(t), TLSPort: freePort(t), t: t}
	start(t, command(serverDir(t), program(t, "redis-server"), slices.Concat([]string{
		"--port", decimal(r.Port), "--tls-port", decimal(r.TLSPort), "--save", "", "--requirepass", Password,
		"--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem", "--tls-auth-clients", "no",
		"--user", "app", "on", ">" + Password, "~*", "+@all", "--bind", "127.0.0.1",
	}, others)...), "Ready to accept connections")
	return r
}

// Admin runs a command directly, and returns the reply.
func (r *Redis) Admin(words ...string) string {
	r.t.Helper()
	cmd := exec.Command(program(r.t, "redis-cli"), append([]string{"-p", decimal(r.Port)}, words...)...)
	cmd.Env = []string{"REDISCLI_AUTH=" + Password}
	output, err := cmd.Output()
	lab.Check(r.t, err)
	return strings.TrimSpace(string(output))
}
