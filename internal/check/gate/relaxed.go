package gate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// reportRelaxations reports what the change does to the files that judge the policies.
func (r *run) reportRelaxations() error {
	if r.proposed != nil && r.proposed != r.config {
		r.compareConfigs(r.config, r.proposed)
	}
	if r.Config == "" {
		r.compareNestedConfigs()
	}
	if r.Boundary != "" && r.inRepository(r.Boundary) {
		if newer, err := gitrev.Boundary(nil, r.Boundary); err == nil && len(boundaryGains(r.boundary, newer)) > 0 {
			r.warn("the change widens the boundary " + r.Boundary + "; name it in " + config.FileName + " to make that a finding")
		}
	}
	return r.compareLocks()
}

func (r *run) compareConfigs(older, newer *config.Config) {
	file := DisplayPath(cmp.Or(newer.Path, older.Path))
	if newer.Path != "" {
		r.out.Sources[file] = newer.Text
	}
	for _, relaxation := range config.Relaxations(older, newer) {
		r.relaxed(file, newer.Position(relaxation.Setting), relaxation.Text)
	}
	r.compareBoundaries(file, older, newer)
}

// compareNestedConfigs covers the configurations in the checked directories, which judge a check that starts there.
func (r *run) compareNestedConfigs() {
	for _, name := range r.revision.Changed(func(name string) bool { return filepath.Base(name) == config.FileName }) {
		file := r.history.display(name)
		if !isBeneathAny(name, r.history.checked) || slices.ContainsFunc(strings.Split(name, "/"), sbxfile.Skips) || filepath.Dir(file) == "." {
			continue
		}
		newer, err := config.Find(sbxfile.ReadSettings, filepath.Dir(file))
		if err != nil {
			r.fail(file, err)
		} else if older, err := config.Find(r.revision.ReadFile, filepath.Dir(file)); err == nil && (older.Path != r.config.Path || r.proposed == nil || newer.Path != r.proposed.Path) {
			r.compareConfigs(older, newer)
		}
	}
}

// relaxed adds a finding. what is a phrase that follows "the change".
func (r *run) relaxed(file string, at policy.Position, what string, gains ...Gain) {
	rule := config.Relaxed
	f := Finding{Gains: gains, Finding: lint.Finding{
		Rule: rule.Name, Severity: max(rule.Severity, r.config.Lint.Severities[rule.Name]), Message: "the change " + what,
		Match: what, Fix: rule.Fix, Waiver: waiving.Block(rule.Name, what), File: file, Line: at.Line, Column: at.Column,
	}}
	for _, w := range r.configuredWaivers() {
		if w.Rule != rule.Name || w.Match != norm.NFC.String(what) {
			continue
		} else if problem := r.terms().Problem(&w.Waiver); problem != "" {
			f.Fix = fmt.Sprintf("The waiver at %s %s. %s", w.at, problem, rule.Fix)
		} else {
			f.Waived, f.Reason = true, w.Reason
		}
	}
	r.out.Shared = append(r.out.Shared, f)
}

// compareBoundaries compares the boundary that the base's configuration names with the one that would follow it.
func (r *run) compareBoundaries(file string, before, after *config.Config) {
	at := after.Position("boundary")
	if after.Boundary == "" {
		if before.Boundary != "" {
			r.relaxed(file, at, "removes the boundary")
		}
		return
	}
	path, _ := lang.SplitRef(after.Boundary)
	newer, err := gitrev.Boundary(nil, after.Boundary)
	if err != nil {
		r.fail(path, err)
		return
	} else if before.Boundary == "" {
		return
	}
	older, err := gitrev.Boundary(r.revision, before.Boundary)
	if err != nil {
		r.fail(path, err)
		return
	}
	var gains []Gain
	var texts []string
	for _, text := range boundaryGains(older, newer) {
		gains, texts = append(gains, Gain{PolicyRef: PolicyRef{DisplayPath(path), newer.Name}, Text: text}), append(texts, text)
	}
	if len(gains) > 0 {
		for _, area := range []policy.Area{policy.AreaFiles, policy.AreaNetwork, policy.AreaEnvironment} {
			texts = append(texts, slices.Sorted(slices.Values(restrictions(newer, area)))...)
		}
		r.relaxed(file, at, fmt.Sprintf("widens the boundary (digest %s)", waiving.Digest(texts...)), gains...)
	}
}

// boundaryGains lists what a policy could do within the newer boundary, and not within the older. A boundary
// limits only the quotas that it sets and the secrets that it names, so leaving one out widens it too.
func boundaryGains(older, newer *policy.Policy) (texts []string) {
	excess, conceal := policy.Exceeds(newer, older, policy.AssumedLayout()), lint.Concealer(newer)
	for _, gain := range excess.Gained {
		texts = append(texts, "now lets a policy "+conceal(gain.Text))
	}
	for _, reason := range excess.Undecided {
		texts = append(texts, "cannot be compared with the base: "+reason)
	}
	for _, name := range policy.QuotaNames() {
		was, limited := older.Quotas[name]
		if _, kept := newer.Quotas[name]; limited && !was.Unlimited && !kept {
			texts = append(texts, fmt.Sprintf("no longer limits quota.%s", name))
		}
	}
	for _, was := range older.Secrets {
		if was.Env != "" && !slices.ContainsFunc(newer.Secrets, func(s policy.Secret) bool { return s.Env == was.Env }) {
			texts = append(texts, "no longer limits where the secret from "+was.Env+" goes")
		}
	}
	return texts
}

// compareLocks reports each module that the change adds to the lock file, removes from it, or pins to other content.
func (r *run) compareLocks() error {
	path := filepath.Join(r.revision.Root(), modlock.LockName)
	file := r.history.display(modlock.LockName)
	older, err := readLock(r.revision.ReadFile, path)
	if err != nil {
		return fmt.Errorf("%s does not load at revision %s: %w", file, r.Base, err)
	}
	newer, err := readLock(sbxfile.ReadSettings, path)
	if err != nil {
		r.fail(file, fmt.Errorf("%s: %w", file, err))
		return nil
	}
	var changes []string
	for _, entry := range newer {
		if !slices.Contains(older, entry) {
			changes = append(changes, fmt.Sprintf("locks %s at commit %s (digest %s)", entry.Source, entry.Commit, waiving.Digest(entry.Digest, entry.Directory)))
		}
	}
	for _, entry := range older {
		if !slices.ContainsFunc(newer, func(e modlock.Entry) bool { return e.Source == entry.Source }) {
			changes = append(changes, fmt.Sprintf("drops %s from the lock", entry.Source))
		}
	}
	if len(changes) > 0 {
		r.relaxed(file, policy.Position{Line: 1, Column: 1}, strings.Join(changes, ", and "))
	}
	return nil
}

func readLock(read config.Reader, path string) ([]modlock.Entry, error) {
	text, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return modlock.Parse(text)
}
