// Package editor tests sbxc lsp in a real editor.
package editor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestNeovim(t *testing.T) {
	page, err := os.ReadFile("../../docs/editors.md")
	lab.Check(t, err)
	_, setup, _ := strings.Cut(string(page), "```lua\n")
	setup, _, _ = strings.Cut(setup, "```")
	scenario, err := os.ReadFile("testdata/scenario.lua")
	lab.Check(t, err)

	b := lab.NewBox(t, false)
	b.Write("base.sbx", "# Shared.\npolicy \"base\" {}\n")
	b.Write("p.sbx", "policy \"p\" {\r\n  extends = [\"./base.sbx\"]\r\n  capabilities = [\"file_read\"] # kept\r\n  paths { read = [/*😀*/ \"./\"] }\r\n}\r\n")
	b.Link("~/bin/sbxc", lab.Sbxc(t))
	cmd := b.Command(lab.Program(t, "nvim"), "--headless", "-n", "-i", "NONE", "-u", b.Write("~/init.lua", setup), "p.sbx", "-c", "luafile "+b.Write("~/scenario.lua", string(scenario)))
	cmd.Env = append(cmd.Env, "PATH="+b.Path("~/bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	b.Finish(cmd).Exits(0)
	const want = "policy \"p\" {\r\n  extends      = [\"./base.sbx\", \"std/secrets\"]\r\n  capabilities = [\"file_read\"] # kept\r\n  paths { read = [/*😀*/ \"./\"] }\r\n}\r\n"
	if got := b.Read("p.sbx"); got != want {
		t.Errorf("the saved file is %q", got)
	}
}
