package bundle

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
)

// Signed returns SHA256SUMS and SHA256SUMS.sig as [Read] found them. The first
// vouches for every byte that was loaded, so checking the second against it needs
// no further look at the directory. Either is nil where there was none.
func (b *Bundle) Signed() (sums, signature []byte) {
	return slices.Clone(b.sums), slices.Clone(b.signature)
}

// WriteSignature puts SHA256SUMS.sig in a bundle's directory, in one step.
func WriteSignature(dir string, signature []byte) error {
	// Read passes over this name, should it outlive a crash.
	staging := filepath.Join(dir, hiddenPrefix+rand.Text())
	defer func() { _ = os.Remove(staging) }()
	if err := writeSynced(staging, signature); err != nil {
		return err
	}
	return os.Rename(staging, filepath.Join(dir, signatureFile))
}
