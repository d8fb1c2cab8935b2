// Package signing signs and verifies bundles with SSH keys. A signature is that of
// ssh-keygen -Y over the bundle's SHA256SUMS, so either tool checks the other's.
package signing

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Namespace keeps a signature made for another purpose, such as a commit, from
// being accepted for a bundle. It is the -n of ssh-keygen.
const Namespace = "sbxc"

// ErrUntrusted is wrapped by the error for a bundle that no allowed signer has signed.
var ErrUntrusted = errors.New("the bundle is not trusted")

// Sign returns the signature for a bundle from [bundle.Read], to be saved with
// [bundle.WriteSignature].
func Sign(b *bundle.Bundle, key ssh.Signer) ([]byte, error) {
	sums, _ := b.Signed()
	if sums == nil {
		return nil, errors.New("only a bundle that was read from a directory can be signed")
	}
	return SignData(sums, key)
}

// SignData is like [Sign] for other data, such as a statement about a bundle. The data must not have the form of SHA256SUMS.
func SignData(data []byte, key ssh.Signer) ([]byte, error) {
	if signer, ok := key.(ssh.AlgorithmSigner); ok && key.PublicKey().Type() == ssh.CertAlgoRSAv01 {
		key = certifiedRSA{signer}
	}
	signature, err := sshsig.Sign(bytes.NewReader(data), key, sshsig.HashSHA512, Namespace)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	return sshsig.Armor(signature), nil
}

// certifiedRSA makes an RSA certificate sign with SHA-512 instead of its default, SHA-1.
// sshsig does that only for a plain RSA key.
type certifiedRSA struct{ ssh.AlgorithmSigner }

func (s certifiedRSA) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, ssh.KeyAlgoRSASHA512)
}

// Identity says who signed a bundle.
type Identity struct {
	// Principals is the first field of the line that allowed the key, or for a
	// certificate the principal that matched it.
	Principals string
	// Fingerprint is the key's, as ssh-keygen -l shows it.
	Fingerprint string
}

// Verify checks that one of the signers signed the bytes that b was loaded from.
func Verify(b *bundle.Bundle, signers *Signers) (Identity, error) {
	identity, err := verify(b, signers, time.Now())
	if err != nil {
		return Identity{}, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return identity, nil
}

// VerifyData checks a signature from [SignData].
func VerifyData(data, signature []byte, signers *Signers) (Identity, error) {
	identity, err := verifyData(data, signature, signers, time.Now())
	if err != nil {
		return Identity{}, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return identity, nil
}

func verify(b *bundle.Bundle, signers *Signers, now time.Time) (Identity, error) {
	sums, armored := b.Signed()
	if armored == nil {
		return Identity{}, errors.New("it has no signature; make one with sbxc compile and sbxc sign")
	}
	return verifyData(sums, armored, signers, now)
}

func verifyData(data, armored []byte, signers *Signers, now time.Time) (Identity, error) {
	signature, err := sshsig.Unarmor(armored)
	switch {
	case err != nil:
		return Identity{}, fmt.Errorf("its signature cannot be read: %w", err)
	case signature.Namespace != Namespace:
		return Identity{}, fmt.Errorf("its signature is for the namespace %q; sign with -n %s", signature.Namespace, Namespace)
	case signature.Signature.Format == ssh.KeyAlgoRSA:
		return Identity{}, errors.New("its signature uses SHA-1; sign it again")
	}
	key := signature.PublicKey
	if sshsig.Verify(bytes.NewReader(data), signature, key, signature.HashAlgorithm, Namespace) != nil {
		return Identity{}, errors.New("its signature is not for this content; the bundle changed after it was signed")
	}
	principals, err := signers.principalsFor(key, now)
	return Identity{Principals: principals, Fingerprint: Fingerprint(key)}, err
}

// Fingerprint returns the SHA-256 fingerprint of a key, or of the key in a certificate.
func Fingerprint(key ssh.PublicKey) string {
	if certificate, ok := key.(*ssh.Certificate); ok {
		key = certificate.Key
	}
	return ssh.FingerprintSHA256(key)
}
