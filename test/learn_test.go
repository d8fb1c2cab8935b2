package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// learned runs learn, and checks that the policy is short, formatted and passes lint.
func learned(b *lab.Box, file string, args ...string) lab.Outcome {
	b.T.Helper()
	outcome := b.Sbxc(append([]string{"learn"}, args...)...).Exits(0)
	b.Write(file, outcome.Stdout)
	b.Sbxc("lint", file).Exits(0).Hides("waived")
	b.Sbxc("fmt", "--check", file).Exits(0)
	if strings.Count(outcome.Stdout, "\n") > 30 {
		b.T.Errorf("the policy is long:\n%s", outcome.Stdout)
	}
	return outcome
}

func TestLearnGoTest(t *testing.T) {
	t.Parallel()
	// Each of the two runs compiles the standard library, so the test runs as one user only.
	b := lab.NewBox(t, false)
	program, err := filepath.EvalSymlinks(lab.Program(t, "go"))
	lab.Check(t, err)
	b.Env = append(b.Env, "PATH="+filepath.Dir(program)+":/usr/bin:/bin")
	b.Write("./go.mod", "module example.com/sum\n\ngo 1.22\n")
	b.Write("./sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) { t.TempDir() }\n")
	command := []string{"--", "go", "test", "-vet=off", "-gcflags=all=-N -l -dwarf=false", "./..."}
	learned(b, "sandbox.sbx", command...).Shows(`["std/secrets", "std/go"]`).Hides("paths {").Hides("egress").Hides("Note").Says("ok")
	b.Sbxc(append([]string{"run", "sandbox.sbx"}, command...)...).Exits(0).Shows("ok  \texample.com/sum")
}

func TestLearnNpmTest(t *testing.T) {
	lab.Program(t, "npm")
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./package.json", `{"name": "sum", "scripts": {"test": "node sum.test.js"}}`)
		b.Write("./sum.test.js", `const fs = require("fs"); fs.mkdirSync("coverage", {recursive: true}); fs.writeFileSync("coverage/a", ""); console.log("passed")`)
		learned(b, "sandbox.sbx", "--", "npm", "test").Shows(`["std/secrets", "std/node"]`).Shows(`write = ["./coverage/"]`).Hides("egress").Hides("Note")
		b.Host("rm -r coverage")
		b.Sbxc("run", "sandbox.sbx", "--", "npm", "test").Exits(0).Shows("passed")
	})
}

func TestLearnAPythonScript(t *testing.T) {
	const script = `import helper, os, sys, urllib.request
home = os.path.expanduser
print(*[open(home(f"~/data/{year}/sales.csv")).read() for year in (2023, 2024, 2025)], open(home("~/rates")).read(), os.environ["REGION"])
print(urllib.request.urlopen(sys.argv[1] + "/prices").read())
os.makedirs("out", exist_ok=True)
open("out/report.txt", "w").write("done")`
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		for _, name := range []string{"~/data/2023/sales.csv", "~/data/2024/sales.csv", "~/data/2025/sales.csv", "~/rates", "~/diary"} {
			b.Write(name, "1")
		}
		b.Write("./helper.py", "")
		b.Write("./report.py", script)
		b.Env = append(b.Env, "REGION=north")
		command := []string{"--", "python3", "report.py", site.URL}
		learned(b, "sandbox.sbx", append(append([]string{"--env", "REGION", "--http-port", fmt.Sprint(site.Port)}, site.Flags...), command...)...).
			Shows(`["std/secrets", "std/python"]`).Shows(`["file_read", "file_write", "environment_access", "network_read"]`).
			Shows(`read  = ["~/data/", "~/rates"]`).Shows(`write = ["./out/"]`).Shows(`methods = ["GET", "HEAD"]`).Hides("Note")
		run := append([]string{"run", "sandbox.sbx"}, site.Flags...)
		b.Sbxc(append(run, command...)...).Prints("1 1 1 1 north\nb'GET /prices\\n'\n").Quiet()
		b.Sbxc(append(run, "--", "cat", b.Path("~/diary"))...).Fails()
		if records := auditRecords(b); len(records) == 0 || records[0].Policy != "learn" {
			t.Errorf("the audit log has %+v", records)
		}
	})
}

func TestLearnNeverGrantsADirectoryWithCredentials(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		files := []string{"~/a", "~/b", "~/c"}
		for _, directory := range []string{"~/.config/git", "~/work/app", "~/work/keyed"} {
			files = append(files, directory+"/x", directory+"/y", directory+"/z")
		}
		for _, name := range files {
			b.Write(name, "")
		}
		secrets := []string{"~/.ssh/id_ed25519", "~/.config/git/credentials", "~/work/app/deep/.env", "~/work/keyed/tls.pem", "./deploy/id_rsa", "./.env"}
		for _, name := range secrets {
			b.Write(name, "-----BEGIN PRIVATE KEY-----")
		}
		script := "ls; cat " + strings.Join(files, " ")
		outcome := learned(b, "sandbox.sbx", "--", "sh", "-c", "cat ~/.ssh/id_ed25519; ls ~ ~/.config; "+script).
			Hides("PRIVATE").Shows("left out read ~/.ssh/id_ed25519").Shows("left out read ~/ (it would require granting all of ~/)").Shows(`["./deploy/id_rsa"]`)
		for _, directory := range []string{"~/", "~/.config/", "~/.config/git/", "~/work/", "~/work/app/", "~/work/keyed/"} {
			outcome.Hides(`"` + directory + `"`)
		}
		b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", script).Exits(0)
		for _, name := range secrets {
			b.Sbxc("run", "sandbox.sbx", "--", "cat", b.Path(name)).Fails().Hides("PRIVATE")
		}
	})
}

func TestLearnHandlesAwkwardCommands(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/opt/tool/run", "#!/bin/sh\necho tool\n")
		b.Link("~/bin/tool", "../opt/tool/run")
		b.Write("~/shared/table", "table\n")
		b.Link("./table", "../shared/table")
		b.Write("~/odd/${x}\n\"%{y}*", "odd\n")
		b.Write("~/.profile", "")
		b.Env = append(b.Env, "PATH="+b.Path("~/bin")+":/usr/bin:/bin")
		for script, shows := range map[string]string{
			"tool":                             `"~/opt/tool/run"`,
			"cat table":                        `"~/shared/table"`,
			"cat ~/odd/*":                      `"~/odd/"`,
			"echo x > new; mv new newer":       `write = ["./"]`,
			"mkdir -p ~/.app/a; : >~/.app/a/b": `write = ["~/.app/"]`,
			"rm -f ~/.lock; echo > ~/.lock":    `state = ["~/"]`,
		} {
			want := b.Host(script)
			b.Host("rm -rf ~/.app ~/.lock")
			learned(b, "sandbox.sbx", "--", "sh", "-ec", script).Shows(shows).Hides("left out")
			b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", script).Prints(want)
		}
		learned(b, "sandbox.sbx", "--", "sh", "-c", "echo >> ~/.profile").Says("left out write ~/.profile (lint rule host-executed-write")
		b.Sbxc("learn", "--", "sh", "-c", "exit 3").Exits(3).Shows("policy ").Says("ended with status 3")
		b.Sbxc("learn", "--", "no-such-program").Exits(127).Hides("policy ")
		b.Sbxc("learn", "--workspace", b.Home, "--", "true").Exits(125).Says("contains the whole home directory")
		b.Sbxc("learn", "missing.sbx", "--", "true").Exits(125).Says("missing.sbx")
	})
}

func TestLearnProposesAdditions(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		for _, name := range []string{"./input", "./private", "~/extra", "~/claimed"} {
			b.Write(name, "text\n")
		}
		b.Write("./base.sbx", `policy "base" {
extends = ["std/secrets"]
capabilities = ["file_read", "spawn_process", "network_read"]
programs = ["sh", "cat"]
paths {
  read = ["./"]
  deny = ["**/private"]
}
test "stays out" { deny = ["read ~/claimed"] }
`+site.Egress("api", `methods = ["GET"]`)+"}\n")
		b.Sbxc("learn", "base.sbx", "--", "cat", "input").Prints("").Says(`nothing to add to policy "base"`)

		script := "cat input ~/extra; curl -s -d x " + site.URL + "/new"
		outcome := learned(b, "more.sbx", append(site.Flags, "base.sbx", "--", "sh", "-c", "cat private ~/claimed; "+script)...).
			Shows(`["./base.sbx"]`).Shows(`read = ["~/extra"]`).Shows(`["curl", "sh", "cat"]`).Shows(`methods = ["POST"]`).
			Says(`left out read ./private (paths.deny "**/private" forbids it)`).Says(`left out read ~/claimed (test "stays out"`)
		if strings.Contains(outcome.Stdout, `"./"`) {
			t.Errorf("the additions repeat the base:\n%s", outcome.Stdout)
		}
		run := func(file string) lab.Outcome {
			return b.Sbxc(append(append([]string{"run", file}, site.Flags...), "--", "sh", "-ec", script)...)
		}
		run("base.sbx").Fails()
		run("more.sbx").Prints("text\ntext\nPOST /new\n")
	})
}

func TestLearnDoesNotLeaveOutWhatGitsRulesAccept(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(gitIdentity + "git init -q")
		const script = "git init -q sub; git config user.name other; rm -rf sub"
		learned(b, "sandbox.sbx", "--", "sh", "-ec", script).Shows(`"std/repo"`).Hides("left out")
		b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", script).Exits(0)
		b.Sbxc("learn", "--", "git", "config", "alias.x", "!true").Fails().Says("denied: write ./.git/config (git's rules")
	})
}

func TestLearnKeepsTheGuardsOfThePolicy(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p db/migrations node_modules; echo PRIVATE > .env; echo shipped > node_modules/.env")
		base := b.Policy(guardedBy(`blank = ["**/.env"]` + "\n" + exceptModules + "\n" + approveMigrations))
		b.Sbxc("learn", base, "--approver", logQuestions, "--", "sh", "-c", "cat .env node_modules/.env; echo > db/migrations/no; echo > db/migrations/yes").
			Exits(0).Hides("PRIVATE").Says("shipped").Says(notApproved).Says("nothing to add")
		if got := b.Host("ls db/migrations"); got != "yes\n" {
			t.Errorf("the directory holds\n%s", got)
		}
	})
}
