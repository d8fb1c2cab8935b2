package bundle

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// Signed returns SHA256SUMS and SHA256SUMS.sig as [Read] found them. The first
// covers every byte that was loaded, so the signature can be verified without reading
// the directory again. Each is nil if there was no such file.
func (b *Bundle) Signed() (sums, signature []byte) {
	return slices.Clone(b.sums), slices.Clone(b.signature)
}

// WriteSignature atomically replaces SHA256SUMS.sig in a bundle's directory.
func WriteSignature(dir string, signature []byte) error {
	return bundlefile.Write(dir, signatureFile, signature)
}
