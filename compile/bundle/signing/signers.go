package signing

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// Signers is an allowed_signers file, as ssh-keygen(1) describes it.
type Signers struct {
	path  string
	lines []allowedSigner
}

// ReadSigners loads an allowed_signers file. A line that it does not understand is
// an error, since that line may hold a restriction.
func ReadSigners(path string) (*Signers, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the allowed signers: %w", err)
	}
	signers := &Signers{path: path}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		signer, err := parseSigner(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		signer.number = i + 1
		signers.lines = append(signers.lines, signer)
	}
	return signers, nil
}

// principalsFor returns the principals under which some line accepts the key.
func (s *Signers) principalsFor(key ssh.PublicKey, now time.Time) (string, error) {
	refusal := fmt.Errorf("it is signed by %s, which %s does not list", Fingerprint(key), s.path)
	for _, line := range s.lines {
		if !line.lists(key) {
			continue
		}
		principals, err := line.accept(key, now)
		if err == nil {
			return principals, nil
		}
		refusal = fmt.Errorf("it is signed by %s, but according to %s:%d %w", Fingerprint(key), s.path, line.number, err)
	}
	return "", refusal
}

// lists reports whether the line holds the key, or the authority that certified it.
func (a allowedSigner) lists(key ssh.PublicKey) bool {
	if a.authority {
		certificate, ok := key.(*ssh.Certificate)
		if !ok {
			return false
		}
		key = certificate.SignatureKey
	}
	return bytes.Equal(key.Marshal(), a.key.Marshal())
}

func (a allowedSigner) accept(key ssh.PublicKey, now time.Time) (string, error) {
	switch {
	case !matchesList(a.namespaces, Namespace):
		return "", fmt.Errorf("that key may not sign in the namespace %q", Namespace)
	case now.Before(a.after):
		return "", fmt.Errorf("that key is not valid until %s", a.after.Format(time.RFC3339))
	case !a.before.IsZero() && now.Unix() > a.before.Unix():
		return "", fmt.Errorf("that key expired at %s", a.before.Format(time.RFC3339))
	case !a.authority && !matchesSomeName(a.principals):
		return "", fmt.Errorf("that key has no principal, since %q matches no name", a.principals)
	case !a.authority:
		return a.principals, nil
	}
	certificate := key.(*ssh.Certificate) // lists has checked the type.
	i := slices.IndexFunc(certificate.ValidPrincipals, func(name string) bool { return matchesList(a.principals, name) })
	if i < 0 || certificate.CertType != ssh.UserCert {
		return "", fmt.Errorf("it needs a user certificate for %s", a.principals)
	}
	// Critical options restrict logins, and say nothing about signatures.
	checker := ssh.CertChecker{Clock: func() time.Time { return now }, SupportedCriticalOptions: slices.Collect(maps.Keys(certificate.CriticalOptions))}
	if err := checker.CheckCert(certificate.ValidPrincipals[i], certificate); err != nil {
		return "", fmt.Errorf("its certificate must be valid: %w", err)
	}
	return certificate.ValidPrincipals[i], nil
}

// matchesList applies a pattern list of ssh_config(5): * and ? are wildcards, and
// a pattern after ! excludes.
func matchesList(list, name string) (matches bool) {
	for pattern := range strings.SplitSeq(list, ",") {
		pattern, excludes := strings.CutPrefix(pattern, "!")
		hit := wildcard.MatchSSH(pattern, name)
		if hit && excludes {
			return false
		}
		matches = matches || hit
	}
	return matches
}

// matchesSomeName reports whether a pattern list matches any name at all. It fills each
// pattern's wildcards with a character that a list cannot spell, which only the wildcards of
// an exclusion can match.
func matchesSomeName(list string) bool {
	const filler = ","
	for pattern := range strings.SplitSeq(list, ",") {
		for _, length := range []int{0, 1, len(list)} {
			name := strings.NewReplacer("?", filler, "*", strings.Repeat(filler, length)).Replace(pattern)
			if name != "" && matchesList(list, name) {
				return true
			}
		}
	}
	return false
}
