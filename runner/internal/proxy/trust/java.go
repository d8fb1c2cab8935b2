package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"strconv"
)

// javaKeyStore converts PEM certificates to JKS, a format that every JDK reads without a
// password and that can be written without parsing the certificates. The format requires the
// final digest, which is keyed with the JDK's default password.
func javaKeyStore(text []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	out := make([]byte, 0, len(text))
	putUint32 := func(n uint32) { out = binary.BigEndian.AppendUint32(out, n) }
	putString := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	putUint32(magic)
	putUint32(version)
	putUint32(0) // the count
	count := 0
	// encoding/pem makes several copies of the text, which would slow down every launch.
	for block := range bytes.SplitSeq(text, []byte(end)) {
		_, encoded, found := bytes.Cut(block, []byte(begin))
		entry := len(out)
		putUint32(trustedCertificate)
		putString("root" + strconv.Itoa(count))
		out = binary.BigEndian.AppendUint64(out, 0) // the time of creation
		putString("X.509")
		putUint32(0) // the length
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
