package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"os"
	"path"
	"slices"
	"strconv"
)

// Store is what the sandbox needs in order to trust more roots than the system's.
type Store struct {
	// Files holds contents by path in the sandbox.
	Files map[string][]byte
	Env   map[string]string
}

// NewStore puts the system's roots and the added ones, given in DER, into files of a
// folder. The system's must be there too: most of the variables replace a program's
// roots, and connections that pass through show their servers' own certificates.
// systemBundle is the caller's SSL_CERT_FILE, or empty.
func NewStore(folder, systemBundle string, added [][]byte) Store {
	extra, all, java := path.Join(folder, "extra.pem"), path.Join(folder, "roots.pem"), path.Join(folder, "roots.jks")
	system := systemRoots(systemBundle)
	var encoded []byte
	for _, der := range added {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	store := Store{
		Files: map[string][]byte{extra: encoded, all: slices.Concat(encoded, system), java: javaKeyStore(append(Certificates(system), added...))},
		Env:   map[string]string{"NODE_EXTRA_CA_CERTS": extra, "DENO_CERT": extra, "JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + java},
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
		"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	} {
		store.Env[name] = all
	}
	return store
}

// systemRoots reads the first bundle that exists. It leaves out any private key.
func systemRoots(chosen string) []byte {
	for _, file := range []string{chosen, "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		text, err := os.ReadFile(file)
		if err != nil {
			continue
		}
		if !bytes.Contains(text, []byte(" KEY-----")) {
			return text
		}
		var public []byte
		for _, der := range Certificates(text) {
			public = append(public, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
		return public
	}
	return nil
}

// Certificates gives the certificates of a PEM file, in DER.
func Certificates(text []byte) (all [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, block.Bytes)
		}
	}
	return all
}

// javaKeyStore writes trusted certificates as JKS, which every JDK reads without a
// password, and which takes no parsing of them. The closing digest is the format's
// own, keyed with the JDK's customary password.
func javaKeyStore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	var out []byte
	number := func(n uint32) { out = binary.BigEndian.AppendUint32(out, n) }
	text := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for i, der := range certificates {
		number(trustedCertificate)
		text("root" + strconv.Itoa(i))
		out = binary.BigEndian.AppendUint64(out, 0) // the time of creation
		text("X.509")
		number(uint32(len(der)))
		out = append(out, der...)
	}
	digest := sha1.New()
	digest.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	digest.Write(out)
	return digest.Sum(out)
}
