// Package statement is the signed in-toto statement that a bundle can carry: where it came from, and what lint said of it.
package statement

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

const (
	payloadType   = "application/vnd.in-toto+json"
	statementType = "https://in-toto.io/Statement/v1"
	// predicateType carries the version of [Claims], which may gain keys without a new one.
	predicateType = "https://github.com/sbxc/sbxc/statement/v1"
)

// Claims is the statement's predicate.
type Claims struct {
	// Version is that of the sbxc that made the checks.
	Version  string    `json:"sbxc"`
	Source   *Source   `json:"source,omitempty"`
	Lint     Lint      `json:"lint"`
	Boundary *Boundary `json:"boundary,omitempty"`
}

// Source is a committed file that compiles to the bundle's policy. File is relative to the top of the repository.
type Source struct {
	Commit string `json:"commit"`
	File   string `json:"file"`
}

// Lint is the result of sbxc lint.
type Lint struct {
	Passed bool   `json:"passed"`
	FailOn string `json:"fail_on"`
	// Config is the digest of the configuration, if there was one.
	Config   string    `json:"config,omitempty"`
	Findings []Finding `json:"findings"`
}

// Finding counts the findings of one rule.
type Finding struct {
	Rule     string `json:"rule"`
	Severity string `json:"severity"`
	Waived   bool   `json:"waived"`
	Count    int    `json:"count"`
}

// Boundary is the policy that the bundle was compared with. Digest is that of its JSON.
type Boundary struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Within bool   `json:"within"`
}

type payload struct {
	Type          string    `json:"_type"`
	Subject       []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Claims    `json:"predicate"`
}

type subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

// envelope is DSSE's.
type envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []signature `json:"signatures"`
}

type signature struct {
	KeyID string `json:"keyid"`
	Sig   []byte `json:"sig"`
}

// signedBytes is DSSE's pre-authentication encoding. No SHA256SUMS starts like it, so neither signature can stand for the other.
func (e *envelope) signedBytes() []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
}

func hexDigest(b *bundle.Bundle) string { return strings.TrimPrefix(b.Digest(), "sha256:") }

// Sign returns the content of the statement's file.
func Sign(b *bundle.Bundle, claims Claims, key ssh.Signer) ([]byte, error) {
	about := []subject{{Name: bundlefile.Sums, Digest: map[string]string{"sha256": hexDigest(b)}}}
	text, err := json.Marshal(payload{statementType, about, predicateType, claims})
	if err != nil {
		return nil, err
	}
	e := envelope{PayloadType: payloadType, Payload: text}
	sig, err := signing.SignData(e.signedBytes(), key)
	if err != nil {
		return nil, err
	}
	e.Signatures = []signature{{signing.Fingerprint(key.PublicKey()), sig}}
	text, err = json.MarshalIndent(e, "", "  ")
	return append(text, '\n'), err
}

// Verify returns the claims that an allowed signer has made about the bundle in a directory, or nil if it has no statement.
func Verify(dir string, b *bundle.Bundle, signers *signing.Signers) (*Claims, error) {
	text, err := bundlefile.ReadSmall(filepath.Join(dir, bundlefile.Statement))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	untrusted := func(why string) error {
		return fmt.Errorf("%w: its statement %s; sign it again with --attest", signing.ErrUntrusted, why)
	}
	var e envelope
	if json.Unmarshal(text, &e) != nil || e.PayloadType != payloadType || len(e.Signatures) != 1 {
		return nil, untrusted("is not a DSSE envelope with one signature")
	} else if _, err := signing.VerifyData(e.signedBytes(), e.Signatures[0].Sig, signers); err != nil {
		return nil, fmt.Errorf("%s: %w", bundlefile.Statement, err)
	}
	var p payload
	switch err := json.Unmarshal(e.Payload, &p); {
	case err != nil || p.Type != statementType || p.PredicateType != predicateType:
		return nil, untrusted("is of a kind that this sbxc does not read")
	case len(p.Subject) != 1 || p.Subject[0].Digest["sha256"] != hexDigest(b):
		return nil, untrusted("is about another bundle")
	}
	return &p.Predicate, nil
}

// Lines describes the claims. The text is not escaped for display.
func (c *Claims) Lines() []string {
	source, boundary, verdict := "not stated", "none", "failed"
	if c.Source != nil {
		source = c.Source.File + " at commit " + c.Source.Commit
	}
	if b := c.Boundary; b != nil && b.Within {
		boundary = fmt.Sprintf("within %s (%s)", b.Name, b.Digest)
	} else if b != nil {
		boundary = fmt.Sprintf("exceeds %s (%s)", b.Name, b.Digest)
	}
	if c.Lint.Passed {
		verdict = "passed"
	}
	lines := []string{"source    " + source, fmt.Sprintf("lint      %s with --fail-on %s, under sbxc %s", verdict, c.Lint.FailOn, c.Version)}
	if c.Lint.Config != "" {
		lines = append(lines, "          configuration "+c.Lint.Config)
	}
	for _, f := range c.Lint.Findings {
		line := fmt.Sprintf("          %d %s: %s", f.Count, f.Severity, f.Rule)
		if f.Waived {
			line += ", waived"
		}
		lines = append(lines, line)
	}
	return append(lines, "boundary  "+boundary)
}
