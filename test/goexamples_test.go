package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestToolExecutorExample(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		lab.Check(t, os.CopyFS(b.Path("tool"), os.DirFS("../examples/tool-executor")))
		compile := func(ref string) { b.Sbxc("compile", ref, "-o", "b").Exits(0) }
		tool := func(arguments, code string) *exec.Cmd {
			cmd := b.Command(lab.Build(t, "examples/tool-executor", "CGO_ENABLED=0"), "b", "python3", "-c", "import json, sys, time; "+code)
			cmd.Stdin = strings.NewReader(arguments)
			return cmd
		}
		const numbers, sum = `{"numbers": [1, 2]}`, `print(sum(json.load(sys.stdin)["numbers"]))`
		compile("tool/tool.sbx")
		b.Finish(tool(numbers, sum)).Prints(`{"result":3}` + "\n")
		b.Finish(tool(`{"numbers": ["1"]}`, sum)).Shows(`"error":"bad-arguments"`).Shows("/numbers/0")
		b.Finish(tool(numbers, `print(" " * 3_000_000)`)).Shows(`"error":"quota"`).Shows("quota.output")
		b.Finish(tool(numbers, `print("words")`)).Shows(`"error":"failed"`)

		compile(b.Policy(`quota { timeout = "100ms" }`))
		b.Finish(tool(numbers, "time.sleep(50)")).Shows(`"error":"timeout"`)
		site := netlab.NewSite(b, "api.example.com", netlab.Plain, nil)
		compile(b.Policy(`capabilities = ["network_read", "full_file"]` + "\n" + `paths { write = ["./out/"] }` + "\n" + pooled("sandboxes = 1") + site.Egress("api", "")))
		b.Finish(tool(numbers, `import socket; socket.create_connection(("other.example.com", 80)).recv(1); sys.exit(1)`)).
			Shows(`"error":"denied"`).Shows("connect other.example.com:80")

		var answer strings.Builder
		slow := tool(numbers, `open("out/begun", "w"); time.sleep(50)`)
		slow.Stdout = &answer
		lab.Check(t, slow.Start())
		lab.Await(t, "the tool runs", func() bool { return b.Exists("out/begun") })
		b.Finish(tool(numbers, sum)).Shows(`"error":"busy"`)
		lab.Check(t, slow.Process.Signal(os.Interrupt))
		if err := slow.Wait(); err != nil || !strings.Contains(answer.String(), `"error":"cancelled"`) {
			t.Errorf("%v: %s", err, &answer)
		}
	})
}

func TestCheckAndRunExample(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := func(body string) lab.Outcome {
			return b.Finish(b.Command(lab.Build(t, "examples/check-and-run"), b.Policy(body), "echo", "it ran"))
		}
		run("").Prints("it ran\n").Says("status 0 (exit)")
		run(anyFiles + `paths { read = ["~/.ssh"] }`).Exits(1).Says("lint grades").Hides("it ran")
	})
}
