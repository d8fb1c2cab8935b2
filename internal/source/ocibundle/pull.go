package ocibundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/atomicdir"
	"github.com/sbxc/sbxc/internal/base/bundlefile"
)

// download is an artifact whose every byte has been checked against its digest.
type download struct {
	pinned       string
	manifestText []byte
	manifest     *ocispec.Manifest
	files        []atomicdir.File
}

// Pull atomically replaces a directory with the bundle. The directory may be missing, empty or an older bundle. accept can
// refuse the bundle before that happens.
func (r Remote) Pull(ctx context.Context, dir string, accept func(*bundle.Bundle) error) (transfer Transfer, err error) {
	defer func() { err = r.explain("pull", err) }()
	if dir == "" {
		return transfer, errors.New("the bundle's directory needs a name")
	} else if dir, err = atomicdir.Resolve(dir); err != nil {
		return transfer, err
	}
	older, err := olderFiles(dir)
	if err != nil {
		return transfer, err
	}
	d, err := r.download(ctx)
	if err != nil {
		return transfer, err
	}
	err = atomicdir.ReplaceIf(dir, d.files, older, nil, func(staging string) error {
		b, err := bundle.Read(staging)
		if err != nil {
			// The error would name the staging directory.
			return cmp.Or(errors.Unwrap(err), errors.New("it lacks the files of a bundle"))
		}
		_, signature := b.Signed()
		transfer = Transfer{d.pinned, b.Digest(), signature != nil}
		return accept(b)
	})
	return transfer, err
}

// olderFiles lists a directory, and fails if it holds anything but a bundle.
func olderFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !bundlefile.Is(entry.Name()) || !bundle.Is(dir) {
			return nil, fmt.Errorf("%s holds %q, which is not part of a bundle; name a new or empty directory", dir, entry.Name())
		}
		names = append(names, entry.Name())
	}
	return names, nil
}

func (r Remote) download(ctx context.Context) (*download, error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	ref, err := r.parse()
	if err != nil {
		return nil, err
	}
	repository, err := open(ctx, ref, r.PlainHTTP)
	if err != nil {
		return nil, err
	}
	descriptor, err := repository.Resolve(ctx, ref.Reference)
	if err != nil {
		return nil, err
	} else if descriptor.Size > maxManifest {
		return nil, fmt.Errorf("its manifest has %d bytes, and a bundle's is limited to %d KiB", descriptor.Size, maxManifest>>10)
	} else if wanted, err := ref.Digest(); err == nil {
		descriptor.Digest = wanted
	}
	d := &download{pinned: pinned(ref, descriptor.Digest)}
	if d.manifestText, err = fetch(ctx, repository, descriptor, "the manifest"); err != nil {
		return nil, err
	} else if d.manifest, err = parseManifest(d.manifestText); err != nil {
		return nil, err
	}
	for _, layer := range d.manifest.Layers {
		// The media type would choose the route.
		layer.MediaType = layerType
		data, err := fetch(ctx, repository, layer, nameOf(layer))
		if err != nil {
			return nil, err
		}
		d.files = append(d.files, atomicdir.File{Name: nameOf(layer), Content: data})
	}
	return d, nil
}

// fetch reads no more than the descriptor's size. It starts again if the connection drops.
func fetch(ctx context.Context, repository *remote.Repository, descriptor ocispec.Descriptor, name string) ([]byte, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		switch data, err := content.FetchAll(ctx, repository, descriptor); {
		case err == nil:
			return data, nil
		case errors.Is(err, content.ErrMismatchedDigest) || errors.Is(err, content.ErrTrailingData):
			return nil, fmt.Errorf("%w: the registry's %s does not match its digest; push the bundle again", bundle.ErrAltered, name)
		case !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET):
			return nil, fmt.Errorf("%s: %w", name, err)
		case attempt == attempts:
			return nil, fmt.Errorf("the connection dropped %d times during %s: %w", attempts, name, err)
		}
	}
}
