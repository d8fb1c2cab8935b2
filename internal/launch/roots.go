//go:build linux

package launch

import (
	"bytes"
	"fmt"
	"os"
)

// trustRoots adds the certificates in some files to those that upstream servers may be signed by.
func (l *Launcher) trustRoots(files []string) error {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
		if !bytes.Contains(text, []byte("-----BEGIN CERTIFICATE-----")) {
			return fmt.Errorf("--ca: %s holds no certificate in PEM form; openssl x509 -inform der -in FILE converts one", file)
		}
		l.options.Roots = append(append(l.options.Roots, text...), '\n')
		// A workload that could add a root would choose whom its next run trusts with secrets.
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			l.Protect(file)
		}
	}
	return nil
}
