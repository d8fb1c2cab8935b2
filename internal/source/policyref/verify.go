package policyref

import (
	"fmt"

	"github.com/sbxc/sbxc/compile/bundle/signing"
)

// Verify checks that the source is a bundle, and that a key in an allowed_signers file
// signed the bytes that it was read from.
func (s *Source) Verify(signersFile string) (signing.Identity, error) {
	if s.Bundle == nil {
		return signing.Identity{}, fmt.Errorf("--signers needs a signed bundle, and %s is a policy file; make one with sbxc compile and sbxc sign", s.Ref)
	}
	signers, err := signing.ReadSigners(signersFile)
	if err != nil {
		return signing.Identity{}, err
	}
	signer, err := signing.Verify(s.Bundle, signers)
	if err != nil {
		return signer, fmt.Errorf("%s: %w", s.Ref, err)
	}
	return signer, nil
}
