// Package registry tests sbxc push and pull against Debian's docker-registry, on loopback.
package registry

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const user, password = "release", "correct horse"

// shop is a registry that needs a password, and a box with a signed bundle and those credentials.
type shop struct {
	*lab.Box
	storage string
	// host is that of a proxy before the registry. tamper sees each request first, and reports whether it has answered.
	host   string
	tamper atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	digest string
}

func open(b *lab.Box) *shop {
	t := b.T
	s := &shop{Box: b, storage: t.TempDir()}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	lab.Check(t, err)
	socket := filepath.Join(b.Base, "registry.sock")
	lab.Check(t, os.WriteFile(s.storage+"/htpasswd", fmt.Appendf(nil, "%s:%s\n", user, hash), 0o600))
	lab.Check(t, os.WriteFile(s.storage+"/config.yml", fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: %s}}
http: {net: unix, addr: %s, relativeurls: true}
auth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}
`, s.storage, socket), 0o600))
	server := exec.Command(lab.Program(t, "docker-registry"), "serve", s.storage+"/config.yml")
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lab.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	lab.Await(t, "the registry listens", func() bool { return b.Exists(socket) })

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "registry"})
	proxy.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tamper := s.tamper.Load(); tamper == nil || !(*tamper)(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	s.host = front.Listener.Addr().String()
	s.logIn(password)

	s.digest = regexp.MustCompile(`sha256:\w+`).FindString(b.Sbxc("compile", b.Policy(`capabilities = ["spawn_process"]`), "-o", "a.bundle").Exits(0).Stdout)
	public, private, err := ed25519.GenerateKey(nil)
	lab.Check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	lab.Check(t, err)
	allowed, err := ssh.NewPublicKey(public)
	lab.Check(t, err)
	b.Write("key", string(pem.EncodeToMemory(block)))
	b.Write("signers", "release@example.com "+string(ssh.MarshalAuthorizedKey(allowed)))
	b.Sbxc("sign", "a.bundle", "--key", "key", "--attest").Exits(0)
	return s
}

func (s *shop) logIn(password string) {
	s.Write("~/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, s.host, base64.StdEncoding.EncodeToString([]byte(user+":"+password))))
}

func (s *shop) tagged() string { return "oci://" + s.host + "/policies/agent:v1" }

func (s *shop) push() (pinned string) {
	return strings.TrimSpace(s.Sbxc("push", "a.bundle", s.tagged()).Exits(0).Says("with its signature").Stdout)
}

func (s *shop) onRequest(tamper func(http.ResponseWriter, *http.Request) bool) {
	s.tamper.Store(&tamper)
}

func (s *shop) hexOf(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(s.Read("a.bundle/"+name))))
}

// refused checks that a pull fails, and leaves the older bundle and everything around it as they were.
func (s *shop) refused(status int, because string) {
	s.T.Helper()
	const listing = `find "$HOME" -printf '%p %y %s\n' | grep -v ' d ' | sort; find "$HOME" -type d | sort`
	before := s.Host(listing)
	s.Sbxc("pull", s.tagged(), "-o", "a.bundle").Exits(status).Says(because)
	if after := s.Host(listing); after != before {
		s.T.Errorf("the files have changed from\n%s\nto\n%s", before, after)
	}
}

func TestABundleTravelsWithItsSignature(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := open(b)
		pinned := s.push()
		if again := s.push(); again != pinned || !strings.Contains(pinned, "/policies/agent@sha256:") {
			t.Errorf("two pushes give %s and %s", pinned, again)
		}
		b.Sbxc("pull", s.tagged(), "-o", "new/b.bundle", "--digest", s.digest).Exits(0).Prints(pinned + "\n")
		b.Host("diff -r a.bundle new/b.bundle")
		b.Sbxc("verify", "new/b.bundle", "--signers", "signers", "--require", "lint").Exits(0).Shows("lint      passed")

		trusted := []string{"run", pinned, "--signers", "signers", "--require", "lint", "--digest", s.digest, "--", "echo", "ran"}
		b.Sbxc(trusted...).Exits(0).Prints("ran\n")
		b.Sbxc("run", s.tagged(), "--", "true").Exits(125).Says("a tag can be moved")
		other := "sha256:" + strings.Repeat("0", 64)
		b.Sbxc("run", pinned, "--digest", other, "--", "true").Exits(125).Says("its digest is " + s.digest)
		b.Sbxc("pull", pinned, "-o", "c.bundle", "--digest", other).Exits(1)
		b.Sbxc("run", pinned, "--signers", "signers", "--require", "boundary", "--", "true").Exits(125).Says("names no boundary")

		// Another valid bundle in the cache is not believed, and a good copy needs no registry.
		cached := b.Path("~/.cache/sbxc/bundles/" + pinned[len(pinned)-64:])
		b.Sbxc("compile", b.Policy(""), "-o", "other.bundle").Exits(0)
		b.Host("cp other.bundle/* " + cached)
		b.Sbxc("verify", pinned, "--digest", s.digest).Exits(0)
		s.onRequest(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusNotFound); return true })
		b.Sbxc(trusted...).Exits(0).Prints("ran\n")
		b.Host("rm " + cached + "/statement.json")
		b.Sbxc(trusted...).Exits(125).Says("not found")
	})
}

func TestCredentials(t *testing.T) {
	s := open(lab.NewBox(t, false))
	s.logIn("wrong")
	s.Sbxc("push", "a.bundle", s.tagged()).Exits(2).Says("docker login " + s.host)
	s.Write("~/.docker/config.json", "{}")
	s.refused(2, "docker login")

	s.Write("~/.docker/config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, s.host))
	helper := s.Write("~/bin/docker-credential-test", fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", user, password))
	lab.Check(t, os.Chmod(helper, 0o755))
	cmd := s.Command(lab.Sbxc(t), "push", "a.bundle", s.tagged())
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(helper))
	s.Finish(cmd).Exits(0).Hides(password)
}

func TestAChangedLayerIsRefused(t *testing.T) {
	s := open(lab.NewBox(t, false))
	s.push()
	hex := s.hexOf("cgroup.json")
	stored := filepath.Join(s.storage, "docker/registry/v2/blobs/sha256", hex[:2], hex, "data")
	lab.Check(t, os.WriteFile(stored, bytes.ToUpper([]byte(s.Read("a.bundle/cgroup.json"))), 0o644))
	s.refused(1, "cgroup.json does not match its digest")
}

func TestAHostileManifestIsRefused(t *testing.T) {
	s := open(lab.NewBox(t, false))
	s.push()
	request, _ := http.NewRequest(http.MethodGet, "http://"+s.host+"/v2/policies/agent/manifests/v1", nil)
	request.SetBasicAuth(user, password)
	request.Header.Set("Accept", ocispec.MediaTypeImageManifest)
	response, err := http.DefaultClient.Do(request)
	lab.Check(t, err)
	defer response.Body.Close()
	original, err := io.ReadAll(response.Body)
	lab.Check(t, err)

	rename := func(name string) func(*ocispec.Manifest) {
		return func(m *ocispec.Manifest) { m.Layers[2].Annotations[ocispec.AnnotationTitle] = name }
	}
	for _, c := range []struct {
		edit    func(*ocispec.Manifest)
		status  int
		because string
	}{
		{rename("../escaped"), 2, "not part of a bundle"},
		{rename(s.Path("~/escaped")), 2, "not part of a bundle"},
		{rename("SHA256SUMS"), 2, "twice"},
		{func(m *ocispec.Manifest) { m.Layers[2].Size = 1 << 40 }, 2, "limited to 64 MiB"},
		{func(m *ocispec.Manifest) { m.Layers[2].Digest = "sha256:../../x" }, 2, "no SHA-256 digest"},
		{func(m *ocispec.Manifest) { m.Annotations = map[string]string{"a": strings.Repeat("a", 1<<20)} }, 2, "limited to 64 KiB"},
		{func(m *ocispec.Manifest) { m.ArtifactType = "" }, 2, "not a bundle"},
		{func(m *ocispec.Manifest) { m.ArtifactType = "application/vnd.sbxc.bundle.v2" }, 2, "upgrade sbxc"},
		{func(m *ocispec.Manifest) { m.Layers = slices.Delete(m.Layers, 2, 3) }, 1, "cgroup.json is missing"},
		{func(m *ocispec.Manifest) { m.Layers[2].Digest, m.Layers[2].Size = m.Layers[3].Digest, m.Layers[3].Size }, 1, "does not match its line"},
	} {
		var manifest ocispec.Manifest
		lab.Check(t, json.Unmarshal(original, &manifest))
		c.edit(&manifest)
		text, err := json.Marshal(manifest)
		lab.Check(t, err)
		s.onRequest(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/manifests/") {
				return false
			}
			w.Header().Set("Content-Type", manifest.MediaType)
			w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256(text)))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(text))
			return true
		})
		s.refused(c.status, c.because)
	}
}

func TestALayerThatIsLongerThanItsSizeIsCutOff(t *testing.T) {
	s := open(lab.NewBox(t, false))
	s.push()
	hex, sent := s.hexOf("cgroup.json"), make(chan int, 1)
	const bound = 256 << 20
	s.onRequest(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, hex) {
			return false
		}
		total := 0
		for n, err := 0, error(nil); err == nil && total < bound; total += n {
			n, err = w.Write(make([]byte, 1<<20))
		}
		sent <- total
		return true
	})
	s.refused(1, "cgroup.json does not match")
	if total := <-sent; total >= bound {
		t.Errorf("sbxc has read %d bytes", total)
	}
}

func TestADroppedConnection(t *testing.T) {
	s := open(lab.NewBox(t, false))
	var drops atomic.Int32
	hex, content := s.hexOf("manifest.json"), s.Read("a.bundle/manifest.json")
	s.onRequest(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodHead || !strings.HasSuffix(r.URL.String(), hex) || drops.Add(-1) < 0 {
			return false
		}
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = io.WriteString(w, content[:len(content)/2])
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	})
	drops.Store(100)
	s.Sbxc("push", "a.bundle", s.tagged()).Exits(2).Says("cannot push")
	s.refused(2, "not found")
	drops.Store(0)
	s.push()
	drops.Store(100)
	s.refused(2, "the connection dropped 3 times during manifest.json")
	drops.Store(1)
	s.Sbxc("pull", s.tagged(), "-o", "b.bundle").Exits(0)
}

func TestAPullReplacesOnlyABundle(t *testing.T) {
	s := open(lab.NewBox(t, false))
	s.push()
	s.Write("a.bundle/notes.txt", "mine")
	s.refused(2, `"notes.txt"`)
}
