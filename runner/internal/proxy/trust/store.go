package trust

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"os"
	"path"
	"slices"
)

// JavaOptions is the variable that points Java at a [Store]. Unlike the others it may hold
// further settings, so it must be extended and not replaced.
const JavaOptions = "JAVA_TOOL_OPTIONS"

// extraName is the file of a [Store] that has only the added roots.
const extraName = "extra.pem"

// SystemBundles lists where distributions keep their roots.
func SystemBundles() []string {
	return []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
}

// Location says where in the sandbox a store's files appear.
type Location struct {
	// Dir is a directory that contains nothing else.
	Dir string
	// Bundle is the system's own file of roots, or empty. Mounting over it also covers the
	// programs that read none of the variables.
	Bundle string
}

// Store is what the sandbox needs in order to trust more roots than the system's.
type Store struct {
	// Files holds contents by path in the sandbox.
	Files map[string][]byte
	Env   map[string]string
}

// NewStore builds files with the system's roots and the added ones, which are in DER. The
// system's are included because most of the variables replace a program's roots, and a
// connection that is passed through presents its server's own certificate. If passesThrough is
// false, Java's store omits them, because they are slow to convert. certFile is the caller's
// SSL_CERT_FILE, or empty.
func NewStore(place Location, certFile string, added [][]byte, passesThrough bool) Store {
	extra, java := path.Join(place.Dir, extraName), path.Join(place.Dir, "roots.jks")
	all := cmp.Or(place.Bundle, path.Join(place.Dir, "roots.pem"))
	encoded := encode(added)
	roots := withSystemRoots(encoded, certFile)
	store := Store{
		Files: map[string][]byte{extra: encoded, all: roots},
		Env:   map[string]string{"NODE_EXTRA_CA_CERTS": extra, "DENO_CERT": extra, JavaOptions: "-Djavax.net.ssl.trustStore=" + java},
	}
	if !passesThrough {
		roots = encoded
	}
	store.Files[java] = javaKeyStore(roots)
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	} {
		store.Env[name] = all
	}
	return store
}

func encode(certificates [][]byte) (text []byte) {
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

// withSystemRoots appends the first bundle that exists. It leaves out any private key.
func withSystemRoots(first []byte, certFile string) []byte {
	for _, name := range append([]string{certFile}, SystemBundles()...) {
		text, err := appendFile(first, name)
		if err != nil {
			continue
		}
		if bytes.Contains(text, []byte(" KEY-----")) {
			return encode(Certificates(text))
		}
		return text
	}
	return first
}

// appendFile reads a file into a single allocation after first. At launch, touching new memory
// costs more than the read does.
func appendFile(first []byte, name string) ([]byte, error) {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, os.ErrInvalid)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := bytes.NewBuffer(slices.Grow(slices.Clip(first), int(info.Size())+bytes.MinRead))
	_, err = text.ReadFrom(file)
	return text.Bytes(), err
}

// Certificates returns the certificates of a PEM file, in DER.
func Certificates(text []byte) (all [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, block.Bytes)
		}
	}
	return all
}
