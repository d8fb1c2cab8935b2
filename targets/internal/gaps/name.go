package gaps

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

// Name returns the policy's name as a DNS label, which every format accepts. If the name
// had to be changed it ends in a digest, so that two policies never share one.
func (rec *Recorder) Name() string {
	const longest = 40
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(rec.Policy.Name))
	if name = strings.Trim(name[:min(len(name), longest)], "-"); name == rec.Policy.Name && name != "" {
		return name
	}
	sum := sha256.Sum256([]byte(rec.Policy.Name))
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", name, sum[:4]), "-")
}

// Header returns the comment lines at the top of an exported file.
func (rec *Recorder) Header(lines ...string) string {
	header := "# Exported by sbxc from policy " + strconv.QuoteToASCII(rec.Policy.Name) + ". export.json lists where it differs.\n"
	for _, line := range lines {
		header += "# " + line + "\n"
	}
	return header
}
