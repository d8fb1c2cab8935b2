// Package tokens reads the file that says which tenant each API token belongs to.
package tokens

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Operator is the name whose tokens read the metrics. It is not a tenant.
const Operator = "operator"

const (
	maxFile = 16 << 20
	maxName = 64
)

// Table maps the digest of each token to its tenant.
type Table map[[sha256.Size]byte]string

// Tenant returns the tenant of a token. The lookup's timing tells only about the digest, which gives away no token.
func (t Table) Tenant(token string) (name string, known bool) {
	name, known = t[sha256.Sum256([]byte(token))]
	return name, known
}

// Load reads a tokens file.
func Load(name string) (Table, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--tokens: %w", err)
	}
	defer file.Close()
	table, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return table, nil
}

// parse never quotes a line, which may hold a token by mistake.
func parse(r io.Reader) (Table, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFile {
		return nil, fmt.Errorf("a tokens file may have at most %d MiB", maxFile>>20)
	}
	table := Table{}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			if err := table.add(fields); err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
		}
	}
	if len(table) == 0 {
		return nil, errors.New("there is no token; add a line TENANT sha256:HEX")
	}
	return table, nil
}

func (t Table) add(fields []string) error {
	const howTo = `printf %s "$TOKEN" | sha256sum prints HEX`
	name := fields[0]
	digits, prefixed := strings.CutPrefix(fields[len(fields)-1], "sha256:")
	decoded, err := hex.DecodeString(digits)
	if len(fields) != 2 || !prefixed || err != nil || len(decoded) != sha256.Size {
		return errors.New("write TENANT sha256:HEX; " + howTo)
	}
	switch digest := [sha256.Size]byte(decoded); {
	case len(name) > maxName || strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") != "":
		return fmt.Errorf("a tenant's name has at most %d letters, digits, dots, hyphens and underscores", maxName)
	case digest == sha256.Sum256(nil) || digest == sha256.Sum256([]byte("\n")):
		return errors.New("this is the digest of an empty token; once TOKEN is set, " + howTo)
	case t[digest] != "" && t[digest] != name:
		return fmt.Errorf("the tenant %s has this token already; give each tenant its own", t[digest])
	default:
		t[digest] = name
		return nil
	}
}
