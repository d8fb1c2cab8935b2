package postgres

import (
	"crypto"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/base64"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// mostIterations bounds the work that a server can ask for. Its default is 4096.
const mostIterations = 1 << 20

// scram logs in as RFC 5802 describes, and has the server prove that it knows the
// password too.
func (s *Session) scram(secret string, offers []byte) error {
	offered := strings.Split(string(offers), "\x00")
	mechanism, header, binding := "SCRAM-SHA-256", "n,,", []byte(nil)
	if s.Certificate != nil && slices.Contains(offered, mechanism+"-PLUS") {
		if binding = endPoint(s.Certificate); binding != nil {
			mechanism, header = mechanism+"-PLUS", "p=tls-server-end-point,,"
		}
	}
	if !slices.Contains(offered, mechanism) {
		return service.Fault("the server does not offer SCRAM-SHA-256")
	}
	nonce := rand.Text()
	first := "n=,r=" + nonce
	data, err := s.respond(slices.Concat(text(mechanism), number(uint32(len(header+first))), []byte(header+first)), authSASLContinue)
	if err != nil {
		return err
	}
	joint, salt, iterations, ok := parseChallenge(string(data))
	if !ok || !strings.HasPrefix(joint, nonce) {
		return service.Fault("the server's SCRAM challenge is malformed, or asks for too much work")
	}
	salted, err := pbkdf2.Key(sha256.New, prepare(secret), salt, iterations, sha256.Size)
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	final := "c=" + encode(append([]byte(header), binding...)) + ",r=" + joint
	transcript := first + "," + string(data) + "," + final
	proof := sign(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, sign(stored[:], transcript))
	if data, err = s.respond([]byte(final+",p="+encode(proof)), authSASLFinal); err != nil {
		return err
	}
	if !hmac.Equal(data, []byte("v="+encode(sign(sign(salted, "Server Key"), transcript)))) {
		return service.Fault("the server did not prove that it knows the password")
	}
	_, err = s.expect(authOK)
	return err
}

func parseChallenge(challenge string) (nonce string, salt []byte, iterations int, ok bool) {
	nonce, rest, _ := strings.Cut(challenge, ",s=")
	encoded, count, _ := strings.Cut(rest, ",i=")
	nonce, named := strings.CutPrefix(nonce, "r=")
	salt, err := base64.StdEncoding.DecodeString(encoded)
	iterations, _ = service.Size([]byte(count))
	return nonce, salt, iterations, named && err == nil && iterations > 0 && iterations <= mostIterations
}

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// endPoint returns the channel binding of RFC 5929, or nil where that defines none.
func endPoint(certificate *x509.Certificate) []byte {
	var hash crypto.Hash
	switch certificate.SignatureAlgorithm {
	case x509.SHA256WithRSA, x509.SHA256WithRSAPSS, x509.ECDSAWithSHA256:
		hash = crypto.SHA256
	case x509.SHA384WithRSA, x509.SHA384WithRSAPSS, x509.ECDSAWithSHA384:
		hash = crypto.SHA384
	case x509.SHA512WithRSA, x509.SHA512WithRSAPSS, x509.ECDSAWithSHA512:
		hash = crypto.SHA512
	default:
		return nil
	}
	digest := hash.New()
	digest.Write(certificate.Raw)
	return digest.Sum(nil)
}

// prepare normalises a password as SASLprep does for letters and spaces. The server
// takes one with a character outside Unicode 3.2, such as an emoji, as it is.
func prepare(secret string) string {
	if !utf8.ValidString(secret) || strings.ContainsFunc(secret, func(r rune) bool { return unicode.IsControl(r) || r >= 0x1f000 && r < 0x20000 }) {
		return secret
	}
	return norm.NFKC.String(secret)
}
