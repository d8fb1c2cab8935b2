package test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// guide runs the commands of a page in order. The output that the page shows must appear in the real output,
// where ... matches any text. A command must succeed unless the page shows a denial or a failure.
type guide struct {
	*testing.T
	box *lab.Box
	// dir is where the last cd has led, from the workspace.
	dir      string
	commands int
}

func newGuide(t *testing.T, gitSettings string) *guide {
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH="+filepath.Dir(lab.Sbxc(t))+":"+filepath.Dir(lab.Program(t, "npm"))+":/usr/bin:/bin")
	b.Write("~/.gitconfig", "[user]\nname = test\nemail = test@example.com\n"+strings.ReplaceAll(gitSettings, "WORKSPACE", b.Path("./")))
	return &guide{T: t, box: b, dir: "."}
}

var shownRefusal = regexp.MustCompile(`denied:|Permission denied|deny \(|failed:|[1-9] failed|No such file|Read-only`)

func (g *guide) run(console string) {
	for _, step := range strings.Split("\n"+console, "\n$ ")[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		if dir, moves := strings.CutPrefix(command, "cd "); moves {
			g.dir = filepath.Join(g.dir, dir)
			continue
		}
		outcome := g.box.Finish(g.box.Command("/bin/sh", "-c", "exec 2>&1; cd "+g.dir+" || exit; "+command))
		if shownRefusal.MatchString(shown) {
			outcome.Fails()
		} else {
			outcome.Exits(0)
		}
		rest := outcome.Stdout
		for piece := range strings.SplitSeq(shown, "...") {
			var found bool
			if _, rest, found = strings.Cut(rest, strings.Trim(piece, "\n")); !found {
				g.Fatalf("$ %s\ndoes not print %q:\n%s", command, piece, outcome.Stdout)
			}
		}
		g.commands++
	}
}

// addToPolicy puts blocks at the end of a file's last policy.
func (g *guide) addToPolicy(file, blocks string) {
	g.box.Write(file, strings.TrimSuffix(g.box.Read(file), "}\n")+"\n"+blocks+"}\n")
}

// The tutorial's hcl blocks are added to its policy.
func TestTutorial(t *testing.T) {
	t.Parallel()
	g := newGuide(t, "")
	g.box.Write("~/.npmrc", "registry=https://packages.example.com/\n")
	g.box.Write("~/.ssh/id_ed25519", "the key")
	for _, block := range codeBlocks(t, "../docs/tutorial.md") {
		switch block.language {
		case "hcl":
			g.addToPolicy("./sandbox.sbx", block.text)
		case "console":
			g.run(block.text)
		}
	}
	if g.commands < 15 {
		t.Errorf("only %d commands were found", g.commands)
	}
}

// The first line of each of the guide's other blocks names the file that it is, or that it is added to.
func TestRolloutGuide(t *testing.T) {
	t.Parallel()
	g := newGuide(t, "[url \"file://WORKSPACE/policies\"]\ninsteadOf = https://git.example.com/security/policies.git\n")
	for _, block := range codeBlocks(t, "../docs/rollout.md") {
		if block.language == "console" {
			g.run(block.text)
			continue
		}
		heading, _, _ := strings.Cut(strings.TrimPrefix(block.text, "# "), "\n")
		name, added := strings.CutPrefix(heading, "add to ")
		switch file := "./" + filepath.Join(g.dir, name); {
		case !added:
			g.box.Write(file, block.text)
		case strings.HasSuffix(file, ".sbx"):
			g.addToPolicy(file, block.text)
		default:
			g.box.Write(file, g.box.Read(file)+block.text)
		}
	}
	if g.commands < 25 {
		t.Errorf("only %d commands were found", g.commands)
	}
}
