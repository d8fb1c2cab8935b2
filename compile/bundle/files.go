package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

const (
	manifestFile  = "manifest.json"
	sumsFile      = bundlefile.Sums
	signatureFile = bundlefile.Signature
)

// artifact is one file of the directory, with the functions that convert it to and from a field of a bundle.
type artifact struct {
	name string
	// encode returns nil when the bundle lacks the artifact.
	encode func() ([]byte, error)
	decode func([]byte) error
}

// artifacts lists the files that SHA256SUMS covers. A directory holds all of them.
func (b *Bundle) artifacts() []artifact {
	return []artifact{
		b.manifestArtifact(),
		jsonFile("cgroup.json", &b.Cgroup),
		jsonFile("ebpf.json", &b.EBPF),
		jsonFile("network.json", &b.Network),
		rawFile("network.nft", &b.NetworkText),
		b.filterFile(AMD64),
		b.filterFile(ARM64),
		rawFile("seccomp.json", &b.SeccompProfile),
	}
}

// rawFile is hashed and kept, but not parsed.
func rawFile(name string, field *[]byte) artifact {
	return artifact{
		name:   name,
		encode: func() ([]byte, error) { return *field, nil },
		decode: func(data []byte) error { *field = data; return nil },
	}
}

// FilterFile names the file that holds an architecture's filter.
func (a Arch) FilterFile() string { return "seccomp-" + string(a) + ".bpf" }

func (b *Bundle) filterFile(arch Arch) artifact {
	const instructionSize, maxInstructions = 8, 4096
	return artifact{
		name:   arch.FilterFile(),
		encode: func() ([]byte, error) { return b.Seccomp[arch], nil },
		decode: func(code []byte) error {
			if len(code) == 0 || len(code)%instructionSize != 0 || len(code) > maxInstructions*instructionSize {
				return fmt.Errorf("%d bytes are not a seccomp filter", len(code))
			}
			b.Seccomp[arch] = code
			return nil
		},
	}
}

// Files returns the artifacts that the bundle holds, encoded, by file name.
func (b *Bundle) Files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, a := range b.artifacts() {
		data, err := a.encode()
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", a.name, err)
		}
		if data != nil {
			files[a.name] = data
		}
	}
	return files, nil
}

// sumLine is a line of SHA256SUMS, as sha256sum writes it.
func sumLine(name string, data []byte) []byte {
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), name)
}

func sumsOf(files map[string][]byte) (sums []byte) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = append(sums, sumLine(name, files[name])...)
	}
	return sums
}

// Digest identifies the bundle's content: "sha256:" and the digest of SHA256SUMS. For
// a bundle from [Read] that is the file as it was read; for another, the file
// that would list the artifacts it holds. It is empty if they cannot be encoded.
func (b *Bundle) Digest() string {
	sums := b.sums
	if sums == nil {
		files, err := b.Files()
		if err != nil {
			return ""
		}
		sums = sumsOf(files)
	}
	digest := sha256.Sum256(sums)
	return "sha256:" + hex.EncodeToString(digest[:])
}
