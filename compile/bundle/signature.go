package bundle

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/atomicdir"
)

// Signed returns SHA256SUMS and SHA256SUMS.sig as [Read] found them. The first
// covers every byte that was loaded, so the signature can be verified without reading
// the directory again. Each is nil if there was no such file.
func (b *Bundle) Signed() (sums, signature []byte) {
	return slices.Clone(b.sums), slices.Clone(b.signature)
}

// WriteSignature atomically replaces SHA256SUMS.sig in a bundle's directory.
func WriteSignature(dir string, signature []byte) error {
	// Read ignores this name, in case a crash leaves the file behind.
	name := hiddenPrefix + rand.Text()
	staging := filepath.Join(dir, name)
	defer func() { _ = os.Remove(staging) }()
	if err := atomicdir.Create(dir, atomicdir.File{Name: name, Content: signature}); err != nil {
		return err
	}
	return os.Rename(staging, filepath.Join(dir, signatureFile))
}
