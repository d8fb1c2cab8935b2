package test

import (
	"archive/zip"
	"bytes"
	"crypto/sha1"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// slowClientQuota keeps a slow client on a busy machine from reaching quota.timeout.
const slowClientQuota = `quota { timeout = "4m" }` + "\n"

// eachKindOfTLS runs a client with TLS passed through, and inspected.
func eachKindOfTLS(b *lab.Box, extra string, client ...string) {
	b.T.Helper()
	site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
	for _, rules := range []string{site.Egress("api", ""), site.Egress("api", `methods = ["GET"]`)} {
		b.Finish(b.Sandboxed(anyNetwork+slowClientQuota+rules+extra, site.Flags, append(client, site.URL+"/x")...)).Prints("GET /x\n").Hides("sbxc:")
	}
}

func TestClientsNeedNoSetUp(t *testing.T) {
	fetch := lab.Build(t, "test/testdata/fetch", "CGO_ENABLED=0")
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		eachKindOfTLS(b, "", "env", "-i", "curl", "-sS")
		eachKindOfTLS(b, "", "node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(text => process.stdout.write(text))")
		eachKindOfTLS(b, "", "python3", "-c", "import sys, urllib.request; sys.stdout.buffer.write(urllib.request.urlopen(sys.argv[1]).read())")
		for _, system := range []bool{true, false} {
			eachKindOfTLS(b, fmt.Sprintf("system = %t\npaths { execute = [%q] }", system, fetch), fetch)
		}
	})
}

func TestJavaNeedsNoSetUp(t *testing.T) {
	javac, err := filepath.EvalSymlinks(lab.Program(t, "javac"))
	lab.Check(t, err)
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("Fetch.java", `public class Fetch {
			public static void main(String[] args) throws Exception {
				if (!"kept".equals(System.getProperty("own"))) throw new Error("the policy's options are lost");
				java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out);
			}
		}`)
		b.Host(javac + " -J-XX:TieredStopAtLevel=1 Fetch.java")
		eachKindOfTLS(b, `paths { read = ["./"] }`+"\n"+`env { set = { JAVA_TOOL_OPTIONS = "-Down=kept" } }`,
			filepath.Join(filepath.Dir(javac), "java"), "-XX:TieredStopAtLevel=1", "Fetch")
	})
}

func TestSystemRootsAreStillTrusted(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const count = `grep -c "BEGIN CERTIFICATE" %s`
		body := anyNetwork + webRule(`"api.example.com"`, `methods = ["GET"]`) + `egress "other" { hosts = ["example.org"] }` + "\n" + slowClientQuota
		var system int
		_, err := fmt.Sscan(b.Host(fmt.Sprintf(count, "/etc/ssl/certs/ca-certificates.crt")), &system)
		lab.Check(t, err)
		// Granting the host's /run leaves no place there for the proxy's files.
		for _, paths := range []string{"", `paths { read = ["/etc", "/run"] }`} {
			online(b, body+paths, nil, count+`; test -s "$NODE_EXTRA_CA_CERTS"`, "$SSL_CERT_FILE").Prints(fmt.Sprintln(system + 1))
		}
		online(b, body, nil, `keytool -list -storepass changeit -keystore "${JAVA_TOOL_OPTIONS#*=}"`).Exits(0).Shows(fmt.Sprint("contains ", system+1, " entries"))
	})
}

func TestNpmInstallsAndCannotPublish(t *testing.T) {
	lab.Program(t, "npm")
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/package/package.json", `{"name": "tiny", "version": "1.0.0"}`)
		b.Write("~/package/index.js", `console.log("tiny ran")`)
		archive := b.Host("tar -C ~ -cz package")
		site := netlab.NewSite(b, "packages.example.com", netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
			switch r.Method + " " + r.URL.Path {
			case "GET /tiny":
				fmt.Fprintf(w, `{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
					{"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://%s/tiny.tgz", "shasum": "%x"}}}}`, r.Host, sha1.Sum([]byte(archive)))
			case "GET /tiny.tgz":
				fmt.Fprint(w, archive)
			case "PUT /mine":
				fmt.Fprint(w, "{}")
			default:
				http.NotFound(w, r)
			}
		})
		b.Write("package.json", `{"name": "mine", "version": "1.0.0"}`)
		b.Write(".npmrc", fmt.Sprintf("registry=%s/\n%s/:_authToken=token\naudit=false\n", site.URL, strings.TrimPrefix(site.URL, "https:")))
		const project = anyNetwork + slowClientQuota + `extends = ["std/node"]` + "\n" + `paths { write = ["./"] }` + "\n"
		online(b, project+site.Egress("packages", `methods = ["GET"]`), site.Flags, `npm install tiny; node -e 'require("tiny")'; npm publish`).
			Fails().Shows("tiny ran").Says("403").Says("sbxc: denied: PUT " + site.URL + "/mine")
		if slices.Contains(site.Seen(), "PUT /mine") {
			t.Error("the package was published")
		}
		online(b, project+site.Egress("packages", `methods = ["GET", "PUT"]`), site.Flags, "npm publish").Exits(0).Shows("+ mine@1.0.0")
	})
}

func TestPipInstalls(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		var wheel bytes.Buffer
		archive := zip.NewWriter(&wheel)
		for name, content := range map[string]string{
			"tiny.py":                     `print("tiny ran")`,
			"tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
			"tiny-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"tiny-1.0.dist-info/RECORD":   "",
		} {
			file, err := archive.Create(name)
			lab.Check(t, err)
			fmt.Fprint(file, content)
		}
		lab.Check(t, archive.Close())
		site := netlab.NewSite(b, "packages.example.com", netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, ".whl") {
				_, _ = w.Write(wheel.Bytes())
			} else {
				fmt.Fprint(w, `<!DOCTYPE html><a href="/tiny-1.0-py3-none-any.whl">tiny</a>`)
			}
		})
		body := readNetwork + slowClientQuota + `extends = ["std/python"]` + "\n" + `paths { write = ["./"] }` + "\n" + site.Egress("packages", "")
		online(b, body, site.Flags, "/usr/bin/python3 -m pip install -q --target . --index-url %s/simple tiny; python3 -c 'import tiny'", site.URL).Prints("tiny ran\n")
	})
}
