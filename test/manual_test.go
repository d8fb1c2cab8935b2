package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// codeBlock is a fenced code block in a Markdown page.
type codeBlock struct {
	language, text string
	line           int
}

func codeBlocks(t *testing.T, page string) (blocks []codeBlock) {
	content, err := os.ReadFile(page)
	lab.Check(t, err)
	inside := false
	for i, line := range strings.Split(string(content), "\n") {
		if language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); fence && !inside {
			inside, blocks = true, append(blocks, codeBlock{language: language, line: i + 1})
		} else if fence {
			inside = false
		} else if inside {
			blocks[len(blocks)-1].text += line + "\n"
		}
	}
	return blocks
}

// An hcl block is either a whole file or the body of a policy. A body may omit its capabilities.
func TestEveryPolicyInTheManualLoads(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	lab.Check(t, err)
	readme, err := filepath.Glob("../README.md")
	lab.Check(t, err)
	wholeFile, hasCapabilities, loaded := regexp.MustCompile(`(?m)^policy "`), regexp.MustCompile(`(?m)^\s*capabilities\s*=`), 0
	for _, page := range append(pages, readme...) {
		for _, block := range codeBlocks(t, page) {
			if block.language != "hcl" {
				continue
			}
			text := block.text
			if !wholeFile.MatchString(text) {
				if !hasCapabilities.MatchString(text) {
					text += `capabilities = ["full_file", "full_network", "spawn_process", "environment_access", "database_read", "cache_access", "queue_publish"]`
				}
				text = "policy \"example\" {\n" + text + "\n}\n"
			}
			if err := loadExample(t.TempDir(), text); err != nil {
				t.Errorf("%s:%d: %v", page, block.line, err)
			}
			loaded++
		}
	}
	if loaded < 40 {
		t.Errorf("only %d blocks were found", loaded)
	}
}

// loadExample loads a policy file, with an empty schema for each one that it names, and checks the
// claims in its tests.
func loadExample(dir, text string) error {
	files := map[string]string{"example.sbx": text}
	for _, schema := range regexp.MustCompile(`schema\s*=\s*"\./([^"/]+)"`).FindAllStringSubmatch(text, -1) {
		files[schema[1]] = "{}"
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	file, err := lang.Load(filepath.Join(dir, "example.sbx"), lang.Options{})
	if err != nil {
		return err
	}
	for _, p := range file.Policies {
		decider := p.Decider(policy.AssumedLayout())
		for _, test := range p.Tests {
			for _, claim := range test.Claims {
				if got := decider.Decide(claim.Access); got.Effect != claim.Want {
					return fmt.Errorf("%q: the test expects %s, but %s", claim.Access, claim.Want, got.Reason)
				}
			}
		}
	}
	return nil
}

// TestTutorial runs the tutorial's commands in order, and adds its hcl blocks to the policy. The
// output that the page shows must appear in the real output, where ... matches any text. A command
// must succeed unless the page shows a denial or a failure.
func TestTutorial(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH="+filepath.Dir(lab.Sbxc(t))+":"+filepath.Dir(lab.Program(t, "npm"))+":/usr/bin:/bin")
	b.Write("~/.gitconfig", "[user]\nname = test\nemail = test@example.com\n")
	b.Write("~/.npmrc", "registry=https://packages.example.com/\n")
	b.Write("~/.ssh/id_ed25519", "the key")
	refusal, commands := regexp.MustCompile(`denied:|Permission denied|deny \(|failed:|No such file|Read-only`), 0
	for _, block := range codeBlocks(t, "../docs/tutorial.md") {
		switch block.language {
		case "hcl":
			b.Write("./sandbox.sbx", strings.TrimSuffix(b.Read("./sandbox.sbx"), "}\n")+"\n"+block.text+"}\n")
		case "console":
			for _, step := range strings.Split("\n"+block.text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				outcome := b.Finish(b.Command("/bin/sh", "-c", "exec 2>&1; "+command))
				if refusal.MatchString(shown) {
					outcome.Fails()
				} else {
					outcome.Exits(0)
				}
				rest := outcome.Stdout
				for piece := range strings.SplitSeq(shown, "...") {
					var found bool
					if _, rest, found = strings.Cut(rest, strings.Trim(piece, "\n")); !found {
						t.Fatalf("$ %s\ndoes not print %q:\n%s", command, piece, outcome.Stdout)
					}
				}
				commands++
			}
		}
	}
	if commands < 15 {
		t.Errorf("only %d commands were found", commands)
	}
}
