package serve

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestTemplatesThatShareTheHostAreRefused(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Mkdir("~/shared")
	const files = "capabilities = [\"full_file\"]\n"
	addTemplate(b, "writes", files+`paths { write = ["~/shared/"] }`)
	addTemplate(b, "sockets", "capabilities = [\"full_network\"]\n"+`network { sockets = ["~/shared/db.sock"] }`)
	addTemplate(b, "loopback", "capabilities = [\"full_network\"]\negress \"db\" {\nhosts = [\"localhost\"]\nports = [5432]\nprotocol = \"tcp\"\n}")
	addTemplate(b, "peeks", files+`paths { read = ["~/.local/"] }`)
	addTemplate(b, "broken", "paths {")

	s := start(b)
	contains(t, b.Read(s.log), "--allow-host-writes", "--allow-host-sockets", "--allow-localhost", "other tenants' workspaces", "broken.sbx")
	for _, name := range []string{"writes", "sockets", "loopback", "peeks", "broken"} {
		s.expect(http.StatusForbidden, "POST /sandboxes", object{"templateID": name}, key(acme)...)
	}
	for _, name := range []string{"", "missing", "../templates/base", "base.sbx"} {
		s.expect(http.StatusNotFound, "POST /sandboxes", object{"templateID": name}, key(acme)...)
	}
	contains(t, s.expect(http.StatusNotImplemented, "POST /sandboxes", object{"templateID": "base", "network": object{"allowOut": []string{"example.com"}}}, key(acme)...), "not supported")
	s.stop()

	s = start(b, "--allow-host-writes", "--allow-host-sockets", "--allow-localhost")
	for _, name := range []string{"writes", "sockets", "loopback"} {
		s.createWith(acme, object{"templateID": name})
	}
	s.expect(http.StatusForbidden, "POST /sandboxes", object{"templateID": "peeks"}, key(acme)...)
	s.expect(http.StatusNotImplemented, "POST /sandboxes", object{"templateID": "loopback", "allow_internet_access": false}, key(acme)...)
}

func TestBoundaryAndSignersApplyToTemplates(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	lab.Program(t, "ssh-keygen")
	wide := addTemplate(b, "wide", `quota { memory = "4GiB" }`)
	s := start(b, "--boundary", b.Policy(base))
	s.create(acme).works()
	s.expect(http.StatusForbidden, "POST /sandboxes", object{"templateID": "wide"}, key(acme)...)
	s.stop()

	private, bundle := filepath.Join(b.Base, "key"), filepath.Join(b.Base, "templates", "signed")
	if out := b.Finish((&lab.Box{Workspace: b.Base, UID: os.Geteuid()}).Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", private)); out.Exit != 0 {
		t.Fatal(out.Stderr)
	}
	lab.Check(t, os.Chown(private, b.UID, b.GID))
	b.Sbxc("compile", wide, "-o", bundle).Exits(0)
	b.Sbxc("sign", bundle, "--key", private).Exits(0)
	s = start(b, "--signers", b.Write(filepath.Join(b.Base, "signers"), "ops@example.com "+b.Read(private+".pub")))
	s.createWith(acme, object{"templateID": "signed"})
	s.expect(http.StatusForbidden, "POST /sandboxes", object{"templateID": "base"}, key(acme)...)
}

func TestTokensNeverCrossTheNetworkUnencrypted(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	contains(t, b.Sbxc(serveArgs(b, "--listen", "192.0.2.1:8080")...).Exits(2).Stderr, "--tls-cert", "--behind-proxy")

	// This server only lends its certificate, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	lab.Check(t, err)
	write := func(kind string, der []byte) string {
		return b.Write(filepath.Join(b.Base, kind), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	s := start(b, "--tls-cert", write("CERTIFICATE", lender.Certificate().Raw), "--tls-key", write("PRIVATE KEY", private))
	s.client = lender.Client()
	contains(t, s.url, "https://")
	s.create(acme).works()
}

func TestASandboxExpires(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	addTemplate(b, "keeps", "capabilities = [\"full_file\"]\n"+`paths { state = ["~/.cache/"] }`)
	s := start(b)
	box := s.createWith(acme, object{"templateID": "keeps", "timeout": 1_000_000})
	if life := box.EndAt.Sub(box.StartedAt); life.Round(time.Second) != time.Minute {
		t.Fatalf("the sandbox would live for %s, and quota.timeout is a minute", life)
	}
	state := func() int {
		found, _ := filepath.Glob(b.Path("~/.local/state/sbxc/state/*"))
		return len(found)
	}
	equal(t, "the state directories", state(), 1)
	s.expect(http.StatusNoContent, fmt.Sprintf("POST /sandboxes/%s/timeout", box.SandboxID), object{"timeout": 1}, key(acme)...)
	eventually(t, "the workspace is gone", func() bool { return len(s.workspaces()) == 0 })
	equal(t, "the state directories", state(), 0)
	s.expect(http.StatusNotFound, "GET /sandboxes/"+box.SandboxID, nil, key(acme)...)
}

func TestSIGTERMDrains(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := start(b, "--drain", "5m")
		box := s.create(acme)
		stream := box.spawn("read line; echo finished")
		lab.Check(t, s.cmd.Process.Signal(syscall.SIGTERM))
		eventually(t, "the server is unhealthy", func() bool {
			status, _ := s.fetch("GET /healthz", nil)
			return status == http.StatusServiceUnavailable
		})
		s.expect(http.StatusServiceUnavailable, "POST /sandboxes", object{"templateID": "base"}, key(acme)...)
		box.works()
		s.expect(http.StatusOK, "POST /process.Process/CloseStdin", object{"process": object{"pid": 1}}, box.with()...)
		equal(t, "the outcome", finish(t, stream), outcome{output: "finished\n"})
		eventually(t, "the server has exited", s.hasExited)
		equal(t, "its status", s.cmd.ProcessState.ExitCode(), 0)
		equal(t, "the workspaces", len(s.workspaces()), 0)
		b.Sbxc("audit", "verify").Exits(0)
		contains(t, b.Read("~/.local/state/sbxc/audit.jsonl"), `"tenant":"acme"`, box.SandboxID)
	})
}
