package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestPresetsGuardTheFilesOfCurrentTools(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const grants = anyFiles + "paths {\nwrite = [\"./\"]\nread = [\"~/.cache/huggingface\", \"~/.local/share/opencode\"]\n}\n"
		const guarded = `extends = ["std/secrets", "std/repo"]` + "\n" + grants
		for _, name := range []string{"./.env~", "./api/.env.local~", "./.env.swp", "~/.cache/huggingface/stored_tokens", "~/.local/share/opencode/auth.json"} {
			b.Write(name, "secret\n")
		}
		const read = `cat .env~ api/.env.local~ .env.swp ~/.cache/huggingface/* ~/.local/share/opencode/* 2>/dev/null | wc -l`
		b.Shell(guarded, read).Prints("0\n")
		b.Shell(grants, read).Prints("5\n")

		const write = `for f in lefthook-local.json .config/lefthook.yml .opencode/plugins/a.js opencode.json mise.local.toml mise.ci.toml .github/hooks/a.json \
			.config/other.yml .github/workflows/ci.yml lefthook.md; do (mkdir -p $(dirname $f) && echo $f | tee $f >/dev/null && cat $f) 2>/dev/null; done`
		b.Shell(guarded, write).Prints(".config/other.yml\n.github/workflows/ci.yml\nlefthook.md\n")
		b.Shell(grants, write+" | wc -l").Prints("10\n")
	})
}
