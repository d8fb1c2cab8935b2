//go:build toolchains

package test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// Each test here runs on a host whose only network is loopback, where a directory is served as the registry.

func withRegistry(t *testing.T, test func(b *lab.Box, registry *httptest.Server)) {
	t.Parallel()
	netlab.OwnHost(t, false, func(_ *testing.T, b *lab.Box) {
		b.Mkdir("~/registry")
		registry := httptest.NewServer(http.FileServer(http.Dir(b.Path("~/registry"))))
		defer registry.Close()
		test(b, registry)
	})
}

// install copies one of the tools that make test-toolchains has downloaded into the box.
func install(b *lab.Box, tool, to string) {
	b.T.Helper()
	from := filepath.Join(os.Getenv("SBXC_TEST_TOOLS"), tool)
	if !b.Exists(from) {
		lab.Skip(b.T, "%s is not installed; make test-toolchains installs it", tool)
	}
	b.Mkdir(filepath.Dir(b.Path(to)))
	lab.Check(b.T, exec.Command("cp", "-rH", from, b.Path(to)).Run())
	lab.Check(b.T, filepath.WalkDir(b.Path(to), func(name string, _ os.DirEntry, _ error) error { return os.Lchown(name, b.UID, b.GID) }))
}

func TestInitRunsViteAndVitest(t *testing.T) {
	withRegistry(t, func(b *lab.Box, registry *httptest.Server) {
		install(b, "node-tools/project/node_modules", "./node_modules")
		b.Env = append(b.Env, "npm_config_registry="+registry.URL)
		b.Write("./package.json", `{"type": "module", "scripts": {"test": "vitest run"}}`)
		b.Write("./vite.config.ts", "export default {}\n")
		b.Write("./.env", "VITE_KEY=hidden\n")
		b.Write("./.env.local", "VITE_KEY=hidden\n")
		b.Write("./index.html", `<script type="module" src="/main.ts"></script>`)
		b.Write("./main.ts", "console.log('key', import.meta.env.VITE_KEY)\n")
		b.Write("./sum.test.ts", "import {test, expect} from 'vitest'\ntest('sum', () => expect(1 + 1).toBe(2))\n")
		b.Write("./serve.js", `import {createServer} from 'vite'
			const server = await (await createServer()).listen()
			console.log(await (await fetch(server.resolvedUrls.local[0] + 'main.ts')).text())
			await server.close()`)
		b.Host("git init -q")
		b.Sbxc(initialised(b)...).Exits(0).Shows("1 passed").Hides("sbxc: denied")
		underInit(b, "npx vite build; cat dist/assets/*.js; node serve.js").Exits(0).Shows("console.log").Hides("hidden").Hides("sbxc: denied")
	})
}

func publishNodePackage(b *lab.Box, registry string) {
	b.Write("~/source/package/package.json", `{"name": "two", "version": "1.0.0", "bin": {"two": "two.js"}}`)
	b.Write("~/source/package/two.js", "#!/usr/bin/env node\nconsole.log('two is', 1 + 1)\n")
	sum := b.Host("tar -C ~/source -czf ~/registry/two-1.0.0.tgz package; sha1sum ~/registry/two-1.0.0.tgz")[:40]
	b.Write("~/registry/two", `{"name": "two", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0":
		{"name": "two", "version": "1.0.0", "bin": {"two": "two.js"}, "dist": {"shasum": "`+sum+`", "tarball": "`+registry+`/two-1.0.0.tgz"}}}}`)
}

func TestInitRunsNodePackageManagers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ command, script, marker, settings, dlx string }{
		"pnpm":  {"pnpm", "bin/pnpm.cjs", "pnpm-workspace.yaml", "", "pnpm dlx two"},
		"yarn":  {"yarn", "bin/yarn.js", "yarn.lock", "", "yarn -s two"},
		"berry": {"yarn", "bin/yarn.js", ".yarnrc.yml", "unsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n", "yarn dlx two"},
	} {
		t.Run(name, func(t *testing.T) {
			withRegistry(t, func(b *lab.Box, registry *httptest.Server) {
				// This is what npm install -g leaves, under a prefix that no preset knows.
				install(b, "node-tools/node_modules/"+name, "~/tools/lib/node_modules/"+name)
				b.Link("~/tools/bin/"+c.command, "../lib/node_modules/"+name+"/"+c.script)
				b.Host("chmod +x ~/tools/bin/*; git init -q")
				b.Env = append(b.Env, "PATH="+b.Path("~/tools/bin")+":/usr/bin:/bin")
				publishNodePackage(b, registry.URL)
				b.Write("~/.npmrc", "registry="+registry.URL+"/\nupdate-notifier=false\n")
				b.Write("./package.json", `{"name": "sum", "license": "MIT", "scripts": {"test": "two"}}`)
				b.Write(c.marker, c.settings)
				tests := initialised(b)
				underInit(b, c.command+" add two; "+c.dlx).Exits(0).Shows("two is 2").Hides("sbxc: denied").Hides("EROFS").Hides("Cannot find")
				b.Sbxc(tests...).Exits(0).Shows("two is 2").Hides("sbxc: denied")
				if name == "berry" {
					b.Host("yarn two; yarn install; rm -r .yarn/cache sandbox.sbx")
					b.Sbxc(initialised(b)...).Exits(0).Shows("two is 2")
					underInit(b, "yarn remove two; yarn add two").Exits(0)
					b.Host("yarn two")
				}
				if name == "pnpm" {
					// The host and the sandbox take turns with one node_modules.
					b.Host("test ! -e .pnpm-store; pnpm remove two; pnpm add two")
					underInit(b, "pnpm remove two; pnpm add two; pnpm test").Exits(0).Shows("two is 2")
				}
			})
		})
	}
}

func TestInitRunsUvAndUvx(t *testing.T) {
	withRegistry(t, func(b *lab.Box, registry *httptest.Server) {
		install(b, "toolchains/bin/uv", "~/.local/bin/uv")
		install(b, "toolchains/bin/uvx", "~/.local/bin/uvx")
		b.Env = append(b.Env, "PATH="+b.Path("~/.local/bin")+":/usr/bin:/bin")
		const info, wheel = "~/source/two-1.0.dist-info/", "two-1.0-py3-none-any.whl"
		b.Write("~/source/two.py", "def main(): print('two is', 1 + 1)\n")
		b.Write(info+"METADATA", "Metadata-Version: 2.1\nName: two\nVersion: 1.0\n")
		b.Write(info+"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		b.Write(info+"entry_points.txt", "[console_scripts]\ntwo = two:main\n")
		b.Write(info+"RECORD", "")
		b.Write("~/registry/two/index.html", `<!doctype html><a href="`+wheel+`">`+wheel+`</a>`)
		b.Host("git init -q; cd ~/source; python3 -m zipfile -c ~/registry/two/" + wheel + " *")
		b.Write("~/.config/uv/uv.toml", "[[index]]\nurl = \""+registry.URL+"\"\ndefault = true\n")
		b.Write("./pyproject.toml", "[project]\nname = \"sum\"\nversion = \"1\"\nrequires-python = \">=3.8\"\n")
		initialised(b)
		underInit(b, "uv add two; uv run two; uvx two").Prints("two is 2\ntwo is 2\n").Hides("sbxc: denied").Hides("hardlink")
		b.Host("uv run --locked two")
		underInit(b, "uv run --locked two").Prints("two is 2\n").Hides("sbxc: denied")
	})
}

func TestInitRunsGradle(t *testing.T) {
	withRegistry(t, func(b *lab.Box, registry *httptest.Server) {
		launcher, err := filepath.EvalSymlinks(filepath.Join(os.Getenv("SBXC_TEST_TOOLS"), "toolchains/bin/gradle"))
		lab.Check(b.T, err)
		b.Env = append(b.Env, "PATH="+filepath.Dir(launcher)+":/usr/bin:/bin", "GRADLE_USER_HOME="+b.Path("~/.gradle"))
		const artifact = "~/registry/com/example/two/1/two-1"
		b.Write("~/source/two/Two.java", "package two; public class Two { public static int get() { return 2; } }\n")
		b.Write(artifact+".pom", "<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId><artifactId>two</artifactId><version>1</version></project>")
		b.Host("git init -q; cd ~/source; javac two/Two.java; jar cf " + artifact + ".jar two/Two.class")
		b.Write("./settings.gradle", "rootProject.name = 'sum'\n")
		b.Write("./build.gradle", `plugins { id 'application' }
			repositories { maven { url = uri("`+registry.URL+`") } }
			dependencies { implementation 'com.example:two:1' }
			application { mainClass = 'Sum' }`)
		b.Write("./src/main/java/Sum.java", `public class Sum { public static void main(String[] a) { System.out.println("two is " + two.Two.get()); } }`)
		initialised(b)
		underInit(b, "gradle -q run").Exits(0).Shows("two is 2").Hides("sbxc: denied")

		// Once the host has the dependency, the sandbox needs no repository.
		b.Host("rm -r sandbox.sbx build .gradle; gradle -q --no-daemon run; rm -r build .gradle")
		registry.Close()
		initialised(b)
		underInit(b, "gradle -q run").Exits(0).Shows("two is 2").Hides("sbxc: denied")
	})
}

func TestInitLetsCargoUseTheCratesThatTheHostHas(t *testing.T) {
	withRegistry(t, func(b *lab.Box, registry *httptest.Server) {
		sysroot, err := exec.Command("rustc", "--print", "sysroot").Output()
		lab.Check(b.T, err)
		// The toolchain may be in a home directory that only root can enter.
		b.Mkdir("~/rust")
		lab.Check(b.T, unix.Mount(strings.TrimSpace(string(sysroot)), b.Path("~/rust"), "", unix.MS_BIND, ""))
		defer unix.Unmount(b.Path("~/rust"), unix.MNT_DETACH) //nolint:errcheck // the namespace ends with the test
		b.Env = append(b.Env, "PATH="+b.Path("~/rust/bin")+":/usr/bin:/bin", "CARGO_HOME="+b.Path("~/moved"), "CARGO_REGISTRIES_OWN_INDEX=sparse+"+registry.URL+"/")
		b.Write("~/source/two-1.0.0/Cargo.toml", "[package]\nname = \"two\"\nversion = \"1.0.0\"\n")
		b.Write("~/source/two-1.0.0/src/lib.rs", "pub const TWO: i32 = 2;\n")
		sum := b.Host("git init -q; tar -C ~/source -czf ~/registry/two.crate two-1.0.0; sha256sum ~/registry/two.crate")[:64]
		b.Write("~/registry/config.json", `{"dl": "`+registry.URL+`/{crate}.crate"}`)
		b.Write("~/registry/3/t/two", `{"name": "two", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "`+sum+`"}`)
		b.Write("./Cargo.toml", "[package]\nname = \"sum\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\ntwo = { version = \"1\", registry = \"own\" }\n")
		b.Write("./src/lib.rs", "#[test]\nfn sum() { assert_eq!(1 + 1, two::TWO) }\n")
		b.Host("cargo fetch")
		// The settings name no host, as with the default registry, which no test may reach.
		tests := initialised(b)
		b.Write("./.cargo/config.toml", "[registries.own]\nindex = \"sparse+"+registry.URL+"/\"\n")
		b.Sbxc(tests...).Exits(0).Shows("1 passed").Hides("sbxc: denied")

		b.Host("rm -r sandbox.sbx target ~/moved")
		b.Sbxc(initialised(b)...).Exits(0).Says("Downloaded two").Shows("1 passed").Hides("sbxc: denied")
	})
}
