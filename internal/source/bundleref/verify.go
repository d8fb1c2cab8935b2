package bundleref

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/source/statement"
)

// Trust holds the flags that say which bundle is acceptable. The zero value accepts every policy.
type Trust struct {
	// Signers is an allowed_signers file, and Digest the one that sbxc compile prints.
	Signers, Digest string
	Require         []statement.Requirement
}

// ParseDigest reads a value of --digest.
func ParseDigest(text string) (string, error) {
	hex := strings.TrimPrefix(strings.ToLower(text), "sha256:")
	if len(hex) != 64 || strings.Trim(hex, "0123456789abcdef") != "" {
		return "", errors.New("write sha256: and 64 hexadecimal digits, as sbxc compile prints them")
	}
	return "sha256:" + hex, nil
}

// CheckDigest accepts any bundle if no digest is required.
func (t Trust) CheckDigest(b *bundle.Bundle) error {
	if t.Digest != "" && t.Digest != b.Digest() {
		return fmt.Errorf("%w: its digest is %s, and not %s; --digest takes the one that sbxc compile prints", signing.ErrUntrusted, b.Digest(), t.Digest)
	}
	return nil
}

// Verified is what is known of a bundle. It is zero without signers.
type Verified struct {
	Signer signing.Identity
	// Claims is nil if the bundle has no statement, or if it was not read.
	Claims *statement.Claims
}

// Verify checks the bytes that the source was read from. It reads the statement if one is required, or if withStatement is set.
func (s *Source) Verify(t Trust, withStatement bool) (v Verified, err error) {
	switch {
	case t.Signers == "" && len(t.Require) > 0:
		return v, errors.New("--require needs --signers, which says whose statement to believe")
	case s.Bundle == nil && t.Signers != "":
		return v, fmt.Errorf("--signers needs a signed bundle, and %s is a policy file; make one with sbxc compile and sbxc sign", s.Ref)
	case s.Bundle == nil && t.Digest != "":
		return v, fmt.Errorf("--digest needs a bundle, and %s is a policy file; make one with sbxc compile", s.Ref)
	case s.Bundle == nil:
		return v, nil
	}
	var signers *signing.Signers
	if t.Signers != "" {
		if signers, err = signing.ReadSigners(t.Signers); err != nil {
			return v, err
		}
	}
	if err = t.CheckDigest(s.Bundle); err == nil && signers != nil {
		v.Signer, err = signing.Verify(s.Bundle, signers)
		if err == nil && (withStatement || len(t.Require) > 0) {
			v.Claims, err = statement.Verify(s.Ref, s.Bundle, signers)
		}
	}
	for _, requirement := range t.Require {
		err = cmp.Or(err, requirement.Check(v.Claims))
	}
	if err != nil {
		return v, fmt.Errorf("%s: %w", cmp.Or(s.Pulled, s.Ref), err)
	}
	return v, nil
}
