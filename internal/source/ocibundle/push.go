package ocibundle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Push uploads the bundle in a directory. The same files always make the same artifact.
func (r Remote) Push(ctx context.Context, dir string) (Transfer, error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	transfer, err := r.push(ctx, dir)
	return transfer, r.explain("push to", err)
}

func (r Remote) push(ctx context.Context, dir string) (Transfer, error) {
	ref, err := r.parse()
	if err != nil {
		return Transfer{}, err
	} else if ref.ValidateReferenceAsTag() != nil {
		return Transfer{}, errors.New("name a tag, as in oci://HOST/REPOSITORY:TAG; the digest is the result")
	}
	b, err := bundle.Read(dir)
	if err != nil {
		return Transfer{}, err
	}
	config := ocispec.DescriptorEmptyJSON
	config.Data = nil
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: artifactType, Config: config}
	blobs, err := addLayers(&manifest, dir)
	if err != nil {
		return Transfer{}, err
	} else if err := matches(b, &manifest); err != nil {
		return Transfer{}, fmt.Errorf("%s changed while it was read: %w", dir, err)
	}
	repository, err := open(ctx, ref, r.PlainHTTP)
	if err != nil {
		return Transfer{}, err
	}
	blobs = append(blobs, ocispec.DescriptorEmptyJSON.Data)
	for i, descriptor := range append(manifest.Layers, config) {
		exists, err := repository.Exists(ctx, descriptor)
		if err == nil && !exists {
			err = repository.Push(ctx, descriptor, bytes.NewReader(blobs[i]))
		}
		if err != nil {
			return Transfer{}, err
		}
	}
	text, err := json.Marshal(manifest)
	if err != nil {
		return Transfer{}, err
	}
	descriptor := content.NewDescriptorFromBytes(manifest.MediaType, text)
	_, signature := b.Signed()
	return Transfer{pinned(ref, descriptor.Digest), b.Digest(), signature != nil}, repository.PushReference(ctx, descriptor, bytes.NewReader(text), ref.Reference)
}

// addLayers describes the files of a bundle that has been checked, in the order of their names, and returns their contents.
func addLayers(manifest *ocispec.Manifest, dir string) (blobs [][]byte, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), hiddenPrefix) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		layer := content.NewDescriptorFromBytes(layerType, data)
		layer.Annotations = map[string]string{ocispec.AnnotationTitle: entry.Name()}
		manifest.Layers, blobs = append(manifest.Layers, layer), append(blobs, data)
	}
	return blobs, checkLayers(manifest.Layers)
}
