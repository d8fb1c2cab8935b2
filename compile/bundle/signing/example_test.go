package signing_test

import (
	"crypto/ed25519"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/policy"
)

// This example signs a bundle with a new key, and verifies it against an allowed_signers file.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	temp, err := os.MkdirTemp("", "signing")
	check(err)
	defer func() { _ = os.RemoveAll(temp) }()
	dir, allowed := filepath.Join(temp, "tool.bundle"), filepath.Join(temp, "allowed_signers")

	// signing.OpenKey loads an existing key from a file or from ssh-agent.
	_, private, err := ed25519.GenerateKey(nil)
	check(err)
	key, err := ssh.NewSignerFromKey(private)
	check(err)
	check(os.WriteFile(allowed, append([]byte("release@example.com "), ssh.MarshalAuthorizedKey(key.PublicKey())...), 0o644))

	b, err := compile.Compile(&policy.Policy{Name: "tool", Isolation: policy.Process})
	check(err)
	check(b.Write(dir))
	b, err = bundle.Read(dir)
	check(err)
	signature, err := signing.Sign(b, key)
	check(err)
	check(bundle.WriteSignature(dir, signature))

	b, err = bundle.Read(dir)
	check(err)
	signers, err := signing.ReadSigners(allowed)
	check(err)
	identity, err := signing.Verify(b, signers)
	check(err)
	fmt.Println("signed by", identity.Principals)
	// Output: signed by release@example.com
}
