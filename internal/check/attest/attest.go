// Package attest makes the checks of sbxc sign --lint and --attest, and states their results as claims.
package attest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/internal/source/statement"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Lint checks the bundle that was read from a directory, as sbxc lint would. drifted means that its artifacts are not those
// of its policy, about which lint then says nothing. The claims have no source.
func Lint(request gate.Request, dir string, b *bundle.Bundle, drifted bool) (*gate.Outcome, statement.Claims, error) {
	request.Paths = []string{dir}
	outcome, err := gate.Run(request)
	switch {
	case err != nil:
		return nil, statement.Claims{}, err
	case len(outcome.Errors) > 0:
		return nil, statement.Claims{}, outcome.Errors[0].Err
	case len(outcome.Variants) != 1 || !isSame(outcome.Variants[0].Policy, b.Manifest.Policy):
		return nil, statement.Claims{}, errors.New("the bundle changed while it was checked; sign it again")
	}
	claims := statement.Claims{Lint: statement.Lint{Passed: !outcome.Failed() && !drifted, FailOn: outcome.Threshold.String(), Findings: []statement.Finding{}}}
	if outcome.Config != "" {
		claims.Lint.Config = digestOf(outcome.ConfigText)
	}
	within := !drifted
	for _, f := range outcome.Results[0].Findings {
		within = within && f.Rule != "boundary-exceeded"
		counted := statement.Finding{Rule: f.Rule, Severity: f.Severity.String(), Waived: f.Waived}
		i := slices.IndexFunc(claims.Lint.Findings, func(other statement.Finding) bool { other.Count = 0; return other == counted })
		if i < 0 {
			i, claims.Lint.Findings = len(claims.Lint.Findings), append(claims.Lint.Findings, counted)
		}
		claims.Lint.Findings[i].Count++
	}
	if limit := outcome.BoundaryPolicy; limit != nil {
		// A configuration can turn the rule off, so the comparison is made again.
		within = within && !policy.Exceeds(b.Manifest.Policy, limit, policy.AssumedLayout()).Widens()
		claims.Boundary = &statement.Boundary{Name: limit.Name, Digest: digestOf(encode(limit)), Within: within}
	}
	return outcome, claims, nil
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func encode(p *policy.Policy) []byte {
	// A policy holds nothing that JSON cannot.
	text, _ := json.Marshal(p)
	return text
}

func isSame(a, b *policy.Policy) bool { return bytes.Equal(encode(a), encode(b)) }

// FindSource looks for the bundle's policy in the commit that the current repository has checked out. It loads each file of the
// policy's name from git's objects, with the bundle's variables, so an uncommitted change is never taken for that commit.
func FindSource(b *bundle.Bundle) (*statement.Source, error) {
	wanted := b.Manifest.Policy
	revision, err := gitrev.Open(".", "HEAD")
	if err != nil {
		return nil, err
	}
	defer revision.Close()
	files, err := revision.List(sbxfile.Skips)
	if err != nil {
		return nil, err
	}
	var assignments strings.Builder
	for _, variable := range wanted.Variables {
		fmt.Fprintf(&assignments, "%s = %s\n", variable.Name, variable.Value)
	}
	values, err := lang.ParseValues("the bundle's variables", []byte(assignments.String()))
	if err != nil {
		return nil, err
	}
	for _, name := range files {
		if path.Base(name) != wanted.Origin.File {
			continue
		}
		if file, err := revision.Load(filepath.Join(revision.Root(), name), lang.Options{Values: values}); err == nil {
			if p, err := file.Policy(wanted.Name); err == nil && isSame(p, wanted) {
				return &statement.Source{Commit: revision.Commit(), File: name}, nil
			}
		}
	}
	return nil, fmt.Errorf("no %s in commit %.12s compiles to this bundle; commit the policy, and compile it again", wanted.Origin.File, revision.Commit())
}
