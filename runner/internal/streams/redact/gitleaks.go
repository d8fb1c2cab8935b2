package redact

import (
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/zricethezav/gitleaks/v8/config"
)

// namePrefix starts many of gitleaks' patterns, so that a match includes the whole name of a
// variable. Removing it changes no secret, and makes matching many times faster.
const namePrefix = `[\w.-]{0,50}?`

// gitleaksConfig is the layout of gitleaks' default configuration. Its own parser is not used,
// because that compiles every pattern at once, and a run needs few of them.
type gitleaksConfig struct {
	Title, MinVersion string
	Allowlist         gitleaksAllowlist
	Rules             []struct {
		ID, Description, Regex, Path string
		SecretGroup                  int
		Entropy                      float64
		Keywords                     []string
		Allowlists                   []gitleaksAllowlist
	}
}

type gitleaksAllowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes, Stopwords           []string
}

// gitleaksRules adapts gitleaks' default rules to streams. It fails on a key that it does not
// know, so that the tests notice when a new version of the module changes what a rule means.
func gitleaksRules() (*ruleSet, error) {
	var source gitleaksConfig
	if err := toml.NewDecoder(strings.NewReader(config.DefaultConfig)).DisallowUnknownFields().Decode(&source); err != nil {
		return nil, err
	}
	set := &ruleSet{exceptions: exceptionsFrom(source.Allowlist)}
	for _, r := range source.Rules {
		switch {
		case r.Path != "":
			// The rule applies only to certain files, and a stream has no file name.
		case r.ID == "sidekiq-sensitive-url":
			// The rule is specific to one vendor's package servers.
		case r.ID == "private-key":
			// findKeys needs only the part of the pattern that matches the header.
			set.keyHeader.text, _, _ = strings.Cut(r.Regex, `[\s\S-]`)
		default:
			adapted := &rule{id: r.ID, group: r.SecretGroup, minEntropy: r.Entropy, exceptions: exceptionsFrom(r.Allowlists...)}
			adapted.pattern.text = strings.ReplaceAll(r.Regex, namePrefix, "")
			// The groups in these two patterns capture only fragments of the secret, so the whole match is masked.
			if r.ID == "jwt-base64" || r.ID == "microsoft-teams-webhook" {
				adapted.pattern.text = "(" + adapted.pattern.text + ")"
			}
			for _, keyword := range r.Keywords {
				adapted.keywords = append(adapted.keywords, strings.ToLower(keyword))
			}
			set.rules = append(set.rules, adapted)
		}
	}
	return set, nil
}

// exceptionsFrom converts allowlists. It omits those that need a file name, and those that
// test the whole line: nothing else on a line of output makes a credential safe to show.
func exceptionsFrom(lists ...gitleaksAllowlist) (kept []*exception) {
	for _, list := range lists {
		if strings.EqualFold(list.Condition, "and") || list.RegexTarget == "line" || len(list.Regexes)+len(list.Stopwords) == 0 {
			continue
		}
		e := &exception{wholeMatch: list.RegexTarget == "match"}
		if len(list.Stopwords) > 0 {
			e.words = new(wordIndex[struct{}])
		}
		for _, word := range list.Stopwords {
			e.words.add(word, struct{}{})
		}
		if len(list.Regexes) > 0 {
			e.patterns = &pattern{text: "(?:" + strings.Join(list.Regexes, ")|(?:") + ")"}
		}
		kept = append(kept, e)
	}
	return kept
}
