// Command generate turns gitleaks' rules into the data that package redact embeds. Its
// arguments are the directory of the gitleaks module, and the directory to write to.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/sbxc/sbxc/runner/internal/streams/redact"
)

// namePrefix starts many patterns, to take in the whole of a variable's name. It changes
// no secret, and makes matching many times slower.
const namePrefix = `[\w.-]{0,50}?`

type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes, Stopwords           []string
}

type config struct {
	Title, MinVersion string
	Allowlist         allowlist
	Rules             []struct {
		ID, Description, Regex, Path string
		SecretGroup                  int
		Entropy                      float64
		Keywords                     []string
		Allowlists                   []allowlist
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate GITLEAKS-FOLDER OUTPUT-FOLDER")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(module, out string) error {
	var source config
	meta, err := toml.DecodeFile(filepath.Join(module, "config/gitleaks.toml"), &source)
	if err != nil {
		return err
	} else if unknown := meta.Undecoded(); len(unknown) > 0 {
		return fmt.Errorf("the rules have a key that this program does not know: %s", unknown[0])
	}
	set, err := convert(&source)
	if err != nil {
		return err
	}
	_, version, _ := strings.Cut(filepath.Base(module), "@")
	set.Source = "gitleaks " + version + ", under the licence in LICENSE.gitleaks; made by make redaction-rules"
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "\t")
	if err := encoder.Encode(set); err != nil {
		return err
	}
	licence, err := os.ReadFile(filepath.Join(module, "LICENSE"))
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(out, "rules.json"), text.Bytes(), 0o644), os.WriteFile(filepath.Join(out, "LICENSE.gitleaks"), licence, 0o644))
}

func convert(source *config) (*redact.Set, error) {
	set := &redact.Set{Except: exceptions(source.Allowlist)}
	for _, r := range source.Rules {
		switch {
		// A stream has no file name.
		case r.Path != "":
		// This one is tied to a vendor's package servers, whose names sbxc does not carry.
		case r.ID == "sidekiq-sensitive-url":
		case r.ID == "private-key":
			set.KeyHeader, _, _ = strings.Cut(r.Regex, `[\s\S-]`)
		case len(r.Keywords) == 0:
			return nil, fmt.Errorf("rule %s has no keyword", r.ID)
		default:
			rule := &redact.Rule{ID: r.ID, Group: r.SecretGroup, Entropy: r.Entropy, Except: exceptions(r.Allowlists...)}
			rule.Pattern.Text = strings.ReplaceAll(r.Regex, namePrefix, "")
			// The groups of these two are scraps: enough to report, and too little to mask.
			if r.ID == "jwt-base64" || r.ID == "microsoft-teams-webhook" {
				rule.Pattern.Text = "(" + rule.Pattern.Text + ")"
			}
			for _, keyword := range r.Keywords {
				rule.Keywords = append(rule.Keywords, strings.ToLower(keyword))
			}
			set.Rules = append(set.Rules, rule)
		}
	}
	if !regexp.MustCompile(set.KeyHeader+"$").MatchString("-----BEGIN PRIVATE KEY-----") || set.KeyHeader == "" {
		return nil, errors.New("the private-key rule no longer starts with a key's header")
	}
	return set, nil
}

// exceptions leaves out those that need a file name, or the whole line: nothing else on
// a line of output makes a credential safe to show.
func exceptions(lists ...allowlist) (kept []*redact.Exception) {
	for _, list := range lists {
		if strings.EqualFold(list.Condition, "and") || list.RegexTarget == "line" || len(list.Regexes)+len(list.Stopwords) == 0 {
			continue
		}
		e := &redact.Exception{WholeMatch: list.RegexTarget == "match", Words: list.Stopwords}
		for _, text := range list.Regexes {
			e.Patterns = append(e.Patterns, &redact.Pattern{Text: text})
		}
		kept = append(kept, e)
	}
	return kept
}
