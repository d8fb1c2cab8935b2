package ocibundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// hiddenPrefix starts the names that are not part of a bundle, although its directory may hold them.
const hiddenPrefix = ".."

func nameOf(layer ocispec.Descriptor) string { return layer.Annotations[ocispec.AnnotationTitle] }

// parseManifest accepts only a bundle's, before any of its layers is fetched.
func parseManifest(text []byte) (*ocispec.Manifest, error) {
	var manifest ocispec.Manifest
	switch err := json.Unmarshal(text, &manifest); {
	case err != nil:
		return nil, fmt.Errorf("its manifest cannot be read: %w", err)
	case manifest.ArtifactType != artifactType && strings.HasPrefix(manifest.ArtifactType, strings.TrimSuffix(artifactType, "1")):
		return nil, fmt.Errorf("it has the newer layout %q; upgrade sbxc", manifest.ArtifactType)
	case manifest.ArtifactType != artifactType:
		return nil, errors.New("it is not a bundle, but an image or another kind of artifact; push one with sbxc push")
	}
	return &manifest, checkLayers(manifest.Layers)
}

func checkLayers(layers []ocispec.Descriptor) error {
	var total int64
	var names []string
	for _, layer := range layers {
		name := nameOf(layer)
		switch {
		case !bundlefile.Is(name) || slices.Contains(names, name):
			return fmt.Errorf("it has a layer named %q, which is not part of a bundle, or is there twice", name)
		case layer.Digest.Validate() != nil || layer.Digest.Algorithm() != digest.SHA256:
			return fmt.Errorf("its layer %s has no SHA-256 digest", name)
		case layer.Size < 0 || layer.Size > maxBundle-total:
			return fmt.Errorf("its layer %s has %d bytes, and a bundle in a registry is limited to %d MiB", name, layer.Size, maxBundle>>20)
		}
		total, names = total+layer.Size, append(names, name)
	}
	return nil
}

// matches checks that a bundle that was loaded is the one of a manifest.
func matches(b *bundle.Bundle, manifest *ocispec.Manifest) error {
	sums, signature := b.Signed()
	loaded := map[string][]byte{bundlefile.Sums: sums}
	if signature != nil {
		loaded[bundlefile.Signature] = signature
	}
	for _, layer := range manifest.Layers {
		name := nameOf(layer)
		data, isLoaded := loaded[name]
		delete(loaded, name)
		if listed := bytes.Contains(sums, fmt.Appendf(nil, "%s  %s\n", layer.Digest.Encoded(), name)); !listed && name != bundlefile.Statement && (!isLoaded || digest.FromBytes(data) != layer.Digest) {
			return fmt.Errorf("%w: %s is not the one that the manifest names", bundle.ErrAltered, name)
		}
	}
	if len(loaded) > 0 {
		return fmt.Errorf("%w: it has a file that the manifest lacks", bundle.ErrAltered)
	}
	return nil
}
