package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// tunnelTo serves a CONNECT request, as an upstream proxy does.
func tunnelTo(w http.ResponseWriter, address string) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if server, err := net.Dial("tcp", address); err == nil {
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
}

// startAndWaitReady starts a command that prints a line when it is ready and exits when its
// input ends. The function that it returns ends the command.
func startAndWaitReady(t *testing.T, cmd *exec.Cmd) (finish func()) {
	t.Helper()
	input, err := cmd.StdinPipe()
	lab.Check(t, err)
	output, err := cmd.StdoutPipe()
	lab.Check(t, err)
	cmd.Stderr = os.Stderr
	lab.Check(t, cmd.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	lab.Check(t, err)
	return func() {
		t.Helper()
		input.Close()
		lab.Check(t, cmd.Wait())
	}
}

func TestOnlyGrantedPortsOfLocalhostReachTheHost(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, port := range []int{5000, 5001} {
			netlab.ServeAt(t, port, netlab.Plain, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the host") })
		}
		body := anyNetwork + "egress \"host\" {\nhosts = [\"localhost\"]\nports = [5000]\n}"
		online(b, body, nil, "curl -sS localhost:5000 127.0.0.1:5000 [::1]:5000").Prints(strings.Repeat("the host\n", 3)).Quiet()
		online(b, body, nil, "curl -sS localhost:5001").Exits(7)
		online(b, anyNetwork, nil, "curl -sS localhost:5000").Exits(7)
		b.Run(body, "python3", "-c", `
import socket
server = socket.create_server(("127.0.0.1", 5001))
socket.create_connection(("localhost", 5001)).sendall(b"inside")
print(server.accept()[0].recv(9).decode())`).Prints("inside\n")
	})
}

const devServer = `
import http.server, socket, sys, threading
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b"dev server\n")
    def log_message(*_): pass
for port in 3000, 3001:
    threading.Thread(target=Server((sys.argv[1], port), Page).serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()`

func TestListenPublishesADevServer(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		netlab.AddAddresses(t, publicAddress)
		const body = anyNetwork + "network { listen = [3000] }\n"
		for _, address := range []string{"127.0.0.1", "::1"} {
			finish := startAndWaitReady(t, b.Sandboxed(body, nil, "python3", "-c", devServer, address))
			b.Finish(b.Command("curl", "-sS", "127.0.0.1:3000", "[::1]:3000")).Prints("dev server\ndev server\n")
			b.Finish(b.Command("curl", "-sS", "127.0.0.1:3001", publicAddress+":3000")).Exits(7).Hides("dev server")
			b.Run(body, "true").Exits(125).Says("cannot publish port 3000")
			finish()
		}

		// This is the setting of the test's own network namespace.
		lab.Check(t, os.WriteFile("/proc/sys/net/ipv6/conf/all/disable_ipv6", []byte("1"), 0))
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		online(b, body+site.Egress("api", ""), site.Flags, "curl -sS %s/x", site.URL).Prints("GET /x\n")
		defer startAndWaitReady(t, b.Sandboxed(body+site.Egress("api", ""), nil, "python3", "-c", devServer, "::1"))()
		b.Finish(b.Command("curl", "-sS", "localhost:3000")).Prints("dev server\n")
	})
}

func TestListenOpensALowPort(t *testing.T) {
	t.Parallel()
	netlab.OwnHost(t, true, func(t *testing.T, b *lab.Box) {
		defer startAndWaitReady(t, b.Sandboxed(anyNetwork+"network { listen = [80] }", nil, "python3", "-c", strings.Replace(devServer, "3000", "80", 1), "127.0.0.1"))()
		b.Finish(b.Command("curl", "-sS", "localhost")).Prints("dev server\n")
	})
}

func TestOnlyGrantedSocketsOfTheHostAreReachable(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("~/run")
		granted, other := b.Path("~/run/app.sock"), b.Path("~/run/other.sock")
		for _, name := range []string{granted, other} {
			listener, err := net.Listen("unix", name)
			lab.Check(t, err)
			defer listener.Close()
			lab.Check(t, os.Chmod(name, 0o777))
			go func() {
				_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the app") }))
			}()
		}
		const socket, dir = `network { sockets = ["~/run/app.sock"] }` + "\n", `paths { read = ["~/run"] }` + "\n"
		const curl = "curl -sS --unix-socket %s http://app/"
		for _, body := range []string{anyNetwork + socket, anyNetwork + socket + dir} {
			online(b, body, nil, curl, granted).Prints("the app\n")
			online(b, body, nil, curl, other).Exits(7)
		}
		online(b, anyNetwork+dir, nil, curl, granted).Exits(7)
	})
}

func TestNftLoadsWhatARunningSandboxHas(t *testing.T) {
	nft := lab.Program(t, "nft")
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		policy := b.Policy(anyNetwork + webRule(`"api.example.com", "localhost", "203.0.113.0/24", "2001:db8::/32"`) + `network { deny = ["203.0.113.9"] }`)
		dir := filepath.Join(b.Base, "bundle")
		b.Sbxc("compile", policy, "-o", dir).Exits(0)
		defer startAndWaitReady(t, b.Command(lab.Sbxc(t), "run", dir, "--", "sh", "-c", "echo; read line; true", b.Base))()
		var namespace string
		for _, pid := range processesNaming(b.Base) {
			if name, _ := os.ReadFile("/proc/" + filepath.Base(pid) + "/comm"); string(name) == "sh\n" {
				namespace = "/proc/" + filepath.Base(pid) + "/ns/net"
			}
		}
		running := b.Finish(exec.Command("nsenter", "--net="+namespace, nft, "list", "ruleset")).Exits(0).Shows("203.0.113.10-203.0.113.255")
		b.Finish(exec.Command("unshare", "--net", "sh", "-ec", `"$0" -f "$1"; "$0" list ruleset`, nft, filepath.Join(dir, "network.nft"))).Prints(running.Stdout)
	})
}

func TestInvalidNetworkFlagsAreExplained(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		body := readNetwork + webRule(`"api.example.com"`)
		for message, flags := range map[string][]string{
			"is not HOST=ADDRESS":         {"--resolve", "api.example.com:443:127.0.0.1"},
			"it takes a name":             {"--resolve", "10.0.0.1=127.0.0.1"},
			"no such file":                {"--ca", "missing.pem"},
			"holds no certificate in PEM": {"--ca", b.Write("empty.pem", "")},
			"extra root 1":                {"--ca", b.Write("bad.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")},
		} {
			online(b, body, flags, "true").Exits(125).Says(message)
		}
		roots := b.Write("roots.pem", string(netlab.ServerIdentity().RootPEM))
		online(b, body+`paths { write = ["./"] }`, []string{"--ca", roots}, "echo x >> other.pem; echo wrote; echo x >> roots.pem").Fails().Shows("wrote")
	})
}
