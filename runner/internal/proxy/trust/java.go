package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"strconv"
)

// javaKeyStore turns certificates in PEM into JKS, which every JDK reads without a
// password, and which takes no parsing of them. The closing digest is the format's
// own, keyed with the JDK's customary password.
func javaKeyStore(text []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	out := make([]byte, 0, len(text))
	number := func(n uint32) { out = binary.BigEndian.AppendUint32(out, n) }
	word := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(0) // the count
	count := 0
	// This is on the path of a launch, and encoding/pem makes several copies.
	for block := range bytes.SplitSeq(text, []byte(end)) {
		_, encoded, found := bytes.Cut(block, []byte(begin))
		entry := len(out)
		number(trustedCertificate)
		word("root" + strconv.Itoa(count))
		out = binary.BigEndian.AppendUint64(out, 0) // the time of creation
		word("X.509")
		number(0) // the length
		whole, err := base64.StdEncoding.AppendDecode(out, encoded)
		if !found || err != nil || len(whole) == len(out) {
			out = out[:entry]
			continue
		}
		binary.BigEndian.PutUint32(whole[len(out)-4:], uint32(len(whole)-len(out)))
		out, count = whole, count+1
	}
	binary.BigEndian.PutUint32(out[8:], uint32(count))
	digest := sha1.New()
	digest.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	digest.Write(out)
	return digest.Sum(out)
}
