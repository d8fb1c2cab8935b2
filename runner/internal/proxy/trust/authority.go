// Package trust provides the certificate authority of one run, and the files and variables
// that make programs in the sandbox trust it. Its key exists only in the supervisor's memory.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// maxCachedLeaves bounds the cache, which a workload can fill under a wildcard rule.
const maxCachedLeaves = 256

// Authority signs the certificates that the egress proxy presents to the workload.
type Authority struct {
	key  *ecdsa.PrivateKey
	root *x509.Certificate

	mu     sync.Mutex
	leaves map[policy.Host]*tls.Certificate
}

// NewAuthority generates a key and a root certificate.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// The name differs from run to run, since verifiers find an issuer by name and
	// one sandbox may run inside another.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "sbxc run " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(der)
	return &Authority{key: key, root: root, leaves: map[policy.Host]*tls.Certificate{}}, err
}

// Certificate returns a server certificate for a host.
func (a *Authority) Certificate(host policy.Host) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"sbxc egress proxy"}},
		NotBefore: a.root.NotBefore, NotAfter: a.root.NotAfter, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if addr, ok := host.Addr(); ok {
		template.IPAddresses = []net.IP{addr.AsSlice()}
	} else {
		template.DNSNames = []string{string(host)}
	}
	if host == policy.Localhost {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) == maxCachedLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return a.leaves[host], nil
}

// Root returns the root certificate, in DER.
func (a *Authority) Root() []byte { return a.root.Raw }
