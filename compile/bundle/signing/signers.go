package signing

import (
	"bytes"
	"errors"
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

type allowedSigner struct {
	number     int
	principals string
	key        ssh.PublicKey
	authority  bool
	namespaces string
	// A zero time means that there is no limit.
	after, before time.Time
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

func parseSigner(line string) (allowedSigner, error) {
	principals := strings.Fields(line)[0]
	rest := line[len(principals):]
	if line[0] == '"' {
		principals, rest, _ = strings.Cut(line[1:], `"`)
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(rest))
	if err != nil {
		return allowedSigner{}, errors.New(`write a name and then a public key, as in "release@example.com ssh-ed25519 AAAA..."`)
	}
	signer := allowedSigner{principals: principals, key: key, namespaces: "*"}
	seen := map[string]bool{}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		name, value = strings.ToLower(name), strings.Trim(value, `"`)
		switch {
		case seen[name]:
			err = fmt.Errorf("the option %s appears twice", name)
		case strings.EqualFold(option, "cert-authority"):
			signer.authority = true
		case name == "namespaces":
			signer.namespaces = value
		case name == "valid-after":
			signer.after, err = parseTime(value)
		case name == "valid-before":
			signer.before, err = parseTime(value)
		default:
			err = fmt.Errorf("unknown option %q; the options are cert-authority, namespaces, valid-after and valid-before", option)
		}
		if err != nil {
			return signer, err
		}
		seen[name] = true
	}
	return signer, nil
}

func parseTime(text string) (time.Time, error) {
	zone := time.Local
	digits, utc := strings.CutSuffix(strings.ToUpper(text), "Z")
	if utc {
		zone = time.UTC
	}
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if t, err := time.ParseInLocation(layout, digits, zone); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write YYYYMMDD or YYYYMMDDHHMM[SS], with a final Z for UTC", text)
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
	case !a.before.IsZero() && now.After(a.before):
		return "", fmt.Errorf("that key expired at %s", a.before.Format(time.RFC3339))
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
