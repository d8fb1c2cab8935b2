package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/check/config"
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
			// The files of the rollout guide extend each other, so its own test loads them.
			if block.language != "hcl" || filepath.Base(page) == "rollout.md" {
				continue
			}
			text := block.text
			if strings.HasPrefix(text, "# "+config.FileName+"\n") {
				if _, err := config.Parse(config.FileName, []byte(text)); err != nil {
					t.Errorf("%s:%d: %v", page, block.line, err)
				}
				continue
			}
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
