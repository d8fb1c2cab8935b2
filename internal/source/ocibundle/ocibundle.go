// Package ocibundle stores bundles in OCI registries. A bundle is an artifact with one layer for each of its files.
package ocibundle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	scheme = "oci://"
	// These types carry the version of the artifact's layout.
	artifactType = "application/vnd.sbxc.bundle.v1"
	layerType    = "application/vnd.sbxc.bundle.file.v1"

	maxManifest = 64 << 10
	maxBundle   = 64 << 20
	// patience bounds the wait for a response, and deadline a whole transfer.
	patience = 30 * time.Second
	deadline = 10 * time.Minute
)

// IsReference reports whether a command's argument names a registry.
func IsReference(text string) bool { return strings.HasPrefix(text, scheme) }

// Remote is a bundle's place in a registry.
type Remote struct {
	// Reference is oci://HOST/REPOSITORY, with :TAG or @DIGEST.
	Reference string
	// PlainHTTP turns TLS off. A registry on loopback needs no flag for that.
	PlainHTTP bool
}

func (r Remote) parse() (registry.Reference, error) {
	rest, ok := strings.CutPrefix(r.Reference, scheme)
	ref, err := registry.ParseReference(rest)
	if !ok || err != nil || ref.Reference == "" {
		return ref, errors.New("a reference is oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:HEX, with the repository in lower case")
	}
	return ref, nil
}

// open uses Docker's credentials: config.json in $DOCKER_CONFIG or ~/.docker, and the helpers that it names.
func open(ctx context.Context, ref registry.Reference, plainHTTP bool) (*remote.Repository, error) {
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read Docker's credential settings: %w", err)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = patience
	client := &auth.Client{Client: &http.Client{Transport: retry.NewTransport(transport)}, Cache: auth.NewCache(), Credential: credentials.Credential(store)}
	client.SetUserAgent("sbxc")
	return &remote.Repository{
		Client: client, Reference: ref, MaxMetadataBytes: maxManifest, PlainHTTP: plainHTTP || isPlainLoopback(ctx, ref.Host(), transport),
	}, nil
}

// isPlainLoopback reports whether a registry is on this machine and answers without TLS, which Docker accepts too.
func isPlainLoopback(ctx context.Context, host string, transport http.RoundTripper) bool {
	name, _, err := net.SplitHostPort(host)
	if address, _ := netip.ParseAddr(name); err != nil || name != "localhost" && !address.IsLoopback() {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+host+"/v2/", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err == nil {
		response.Body.Close()
	}
	return errors.Is(err, http.ErrSchemeMismatch)
}

// explain adds the reference, and the fix where there is one.
func (r Remote) explain(action string, err error) error {
	response, _ := errors.AsType[*errcode.ErrorResponse](err)
	ref, _ := r.parse()
	advice := ""
	switch {
	case err == nil:
		return nil
	case errors.Is(err, auth.ErrBasicCredentialNotFound), response != nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden):
		advice = "; log in with docker login " + ref.Registry
	case errors.Is(err, errdef.ErrNotFound):
		advice = "; check the repository and the tag, or use the reference that sbxc push printed"
	case errors.Is(err, http.ErrSchemeMismatch):
		advice = "; if the registry has no TLS, pass --plain-http to push and pull"
	}
	return fmt.Errorf("cannot %s %s: %w%s", action, r.Reference, err, advice)
}

// Transfer describes a bundle that was pushed or pulled.
type Transfer struct {
	// Pinned is the reference by the digest of the artifact, which also covers the signature. Digest is the bundle's own.
	Pinned, Digest string
	Signed         bool
}

func pinned(ref registry.Reference, digest fmt.Stringer) string {
	return fmt.Sprintf("%s%s/%s@%s", scheme, ref.Registry, ref.Repository, digest)
}
