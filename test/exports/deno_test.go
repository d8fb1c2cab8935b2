//go:build linux

package exports

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// deno runs a script through the export, in an isolated network namespace.
func deno(b *lab.Box, e exported, script string) lab.Outcome {
	b.T.Helper()
	found, _ := filepath.Glob("../../.tools/deno-*/node_modules/deno/deno")
	if len(found) == 0 {
		lab.Skip(b.T, "Deno is not installed; make test installs it")
	}
	dir, err := filepath.Abs(filepath.Dir(found[len(found)-1]))
	lab.Check(b.T, err)
	cmd := b.Command("/bin/sh", "-c", `"$0" link set lo up && exec "$@"`, lab.Program(b.T, "ip"), e.path("run.sh"), b.Write(filepath.Join(b.Base, "script.js"), script))
	cmd.Env = append(cmd.Env, "PATH="+dir+":"+os.Getenv("PATH"), "DENO_NO_UPDATE_CHECK=1", "NO_COLOR=1", "LC_ONE=1", "LC_KEY=secret", "OTHER=1")
	netlab.Isolate(cmd)
	return b.Finish(cmd)
}

// checkPermissions checks which expressions Deno's permissions allow. Any error other than a
// permission error, such as an unreachable host, counts as allowed.
func checkPermissions(b *lab.Box, e exported, allowed, denied []string) {
	b.T.Helper()
	var script strings.Builder
	script.WriteString("const home = " + hcl(b.Home) + ", connect = (hostname, port) => Deno.connect({hostname, port});\n")
	for _, expression := range slices.Concat(denied, allowed) {
		fmt.Fprintf(&script, "try { await %s; console.log(%[2]q) } catch (e) { if (e.name != 'NotCapable') console.log(%[2]q) }\n", expression, expression)
	}
	deno(b, e, script.String()+"Deno.exit()").Prints(lines(allowed...))
}

func TestDenoConfinesFilesAndVariables(t *testing.T) {
	b := ownBox(t)
	createFiles(b)
	e := exportOf(b, "deno", filePolicy+`env { pass = ["LC_*"] }
		egress "a" { hosts = ["a.example.com"] }
		secret "LC_KEY" {
			env    = "LC_KEY"
			egress = ["a"]
		}`)
	checkPermissions(b, e, []string{
		"Deno.readTextFile(home + '/docs/a')", "Deno.readTextFile('config/a')", "Deno.writeTextFile('new', '')", "Deno.remove('old')", "Deno.env.get('LC_ONE')",
	}, []string{
		"Deno.readTextFile(home + '/.ssh/id_ed25519')", "Deno.readTextFile('../.ssh/id_ed25519')", "Deno.writeTextFile(home + '/docs/a', '')",
		"Deno.writeTextFile('config/a', '')", "Deno.rename('config', 'c')", "Deno.readTextFile('keys/a')", "Deno.readTextFile('token')", "Deno.link('token', 't')",
		"Deno.writeTextFile('/tmp/x', '')", "Deno.env.get('OTHER')", "Deno.env.get('LC_KEY')",
		"new Deno.Command('/bin/true').output()", "Deno.dlopen('libc.so.6', {})", "Deno.hostname()",
	})
	deno(b, e, "try { console.log(Deno.env.toObject()) } catch {}").Exits(0).Hides("secret").Hides("OTHER")
	b.Host("test -e new && test ! -e old")
	checkPermissions(b, exportOf(b, "deno", ""), []string{"Deno.env.get('HOME')"}, []string{"Deno.readTextFile('run')", "connect('127.0.0.1', 80)", "Deno.env.get('LC_ONE')"})
}

func TestDenoConfinesTheNetwork(t *testing.T) {
	b := ownBox(t)
	e := exportOf(b, "deno", allCapabilities+`egress "a" {
			hosts = ["api.example.com", "*.example.org", "203.0.113.0/24", "2001:db8::1", "localhost"]
			ports = [443, "8000-8001"]
		}
		egress "wide" {
			hosts = ["wide.example.com", "2001:db8::2"]
			ports = ["1000-9000"]
		}
		network {
			deny    = ["bad.example.org", "*.evil.example.org", "203.0.113.128/25"]
			listen  = [3000]
			sockets = ["~/app.sock"]
		}`)
	checkPermissions(b, e, []string{
		"connect('api.example.com', 443)", "connect('a.b.example.org', 8001)", "connect('203.0.113.7', 8000)", "connect('2001:db8::1', 443)",
		"connect('localhost', 443)", "connect('2001:db8::2', 5000)", "Deno.listen({hostname: '127.0.0.1', port: 3000})",
		"Deno.connect({transport: 'unix', path: home + '/app.sock'})",
		// These are allowed because of gaps.
		"connect('example.org', 443)", "connect('wide.example.com', 1)", "connect('localhost', 3000)",
	}, []string{
		"connect('api.example.com', 80)", "connect('other.example.com', 443)", "connect('bad.example.org', 443)", "connect('x.evil.example.org', 443)",
		"connect('203.0.113.200', 443)", "connect('203.0.113.7', 80)", "connect('2001:db8::3', 443)", "connect('localhost', 22)", "fetch('https://example.com')",
		"Deno.listen({hostname: '0.0.0.0', port: 3000})", "Deno.connect({transport: 'unix', path: home + '/other.sock'})",
	})
	for _, witness := range []string{"connect example.org:443", "connect wide.example.com:1", "connect localhost:3000"} {
		e.listsGap(witness)
	}
	deno(b, e, `import "https://example.com/x.js"`).Fails().Says("import access")
}

func TestDenoGapsAreReal(t *testing.T) {
	b := ownBox(t)
	b.Write("~/.ssh/id_ed25519", "1")
	b.Write("~/token.json", "2")
	b.Write("./.env", "3")
	b.Write("./sub/key", "4")
	b.Link("./link", b.Path("~/.ssh/id_ed25519"))
	e := exportOf(b, "deno", allCapabilities+"paths {\n"+`write = ["./"]`+"\n"+`deny = ["**/.env", "./sub/key"]`+"\n}")
	deno(b, e, `import token from "./home/token.json" with {type: "json"};
		Deno.renameSync("sub", "moved");
		console.log(Deno.readTextFileSync("link"), token, Deno.readTextFileSync(".env"), Deno.readTextFileSync("moved/key"))`).Prints("1 2 3 4\n")
	for _, witness := range []string{"read ~/.ssh/id_ed25519 through ./", "import any JSON or script file of the host", "read ./.env", "read ./sub/key after renaming its directory"} {
		e.listsGap(witness)
	}
}

func TestDenoKeepsTextAsText(t *testing.T) {
	b := ownBox(t)
	b.Write("./"+oddName+"/f", "found")
	e := exportOf(b, "deno", allCapabilities+"paths { read = ["+hcl("./"+oddName)+"] }\nenv { set = { ODD = "+hcl(oddValue)+", DIR = "+hcl("./"+oddName)+" } }")
	deno(b, e, `console.log(Deno.readTextFileSync(Deno.env.get("DIR") + "/f") + Deno.env.get("ODD"))`).Prints("found" + oddValue + "\n")
	b.Sbxc("compile", b.Policy(allCapabilities+`paths { read = ["./a,/etc"] }`), "-o", "out", "--target", "deno", "--workspace", ".", "--home", b.Home, "--accept-gaps").
		Exits(2).Says("has no way to write the ','")
}
