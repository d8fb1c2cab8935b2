package ocibundle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/atomicdir"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// cachedManifest is the artifact's manifest, beside the files of a cached bundle.
const cachedManifest = hiddenPrefix + "manifest"

// Cached returns the bundle of a reference that is pinned by digest, and its directory in the user's cache. It asks the registry
// only if the cache lacks it. Nothing in the cache is trusted: each call checks it against the digest.
func (r Remote) Cached(ctx context.Context) (b *bundle.Bundle, dir string, err error) {
	defer func() { err = r.explain("load", err) }()
	ref, err := r.parse()
	if err != nil {
		return nil, "", err
	}
	wanted, err := ref.Digest()
	if err != nil {
		return nil, "", errors.New("a tag can be moved to another bundle; use the reference with @sha256: that sbxc push or sbxc pull prints")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, "", fmt.Errorf("there is no cache directory (%w); use sbxc pull", err)
	}
	dir = filepath.Join(cache, "sbxc", "bundles", wanted.Encoded())
	if b, err = readCached(dir, wanted); err == nil {
		return b, dir, nil
	}
	d, err := r.download(ctx)
	if err != nil {
		return nil, "", err
	}
	var older []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		older = append(older, entry.Name())
	}
	files := append(d.files, atomicdir.File{Name: cachedManifest, Content: d.manifestText})
	// Another process may have stored the same bundle meanwhile.
	stored := atomicdir.Replace(dir, files, older, nil)
	if b, err = readCached(dir, wanted); err != nil && stored != nil {
		err = stored
	}
	return b, dir, err
}

func readCached(dir string, wanted digest.Digest) (*bundle.Bundle, error) {
	b, err := bundle.Read(dir)
	if err != nil {
		return nil, err
	}
	text, err := bundlefile.ReadSmall(filepath.Join(dir, cachedManifest))
	if err != nil {
		return nil, err
	} else if wanted.Algorithm().FromBytes(text) != wanted {
		return nil, bundle.ErrAltered
	}
	manifest, err := parseManifest(text)
	if err != nil {
		return nil, err
	}
	// A missing statement has no bytes, and so the wrong digest if the manifest names one.
	statement, _ := bundlefile.ReadSmall(filepath.Join(dir, bundlefile.Statement))
	for _, layer := range manifest.Layers {
		if nameOf(layer) == bundlefile.Statement && digest.FromBytes(statement) == layer.Digest {
			statement = nil
		} else if nameOf(layer) == bundlefile.Statement {
			return nil, bundle.ErrAltered
		}
	}
	if statement != nil {
		return nil, bundle.ErrAltered
	}
	return b, matches(b, manifest)
}
