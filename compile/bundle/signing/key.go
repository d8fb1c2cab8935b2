package signing

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Key is a signing key, in memory or in an agent.
type Key struct {
	ssh.Signer
	agent net.Conn
}

// Close closes the connection to the agent, if one holds the key.
func (k *Key) Close() error {
	if k.agent == nil {
		return nil
	}
	return k.agent.Close()
}

// OpenKey returns the signing key that a file holds or identifies. A private key is used as it is. A
// public key or a certificate is looked for in the agent at SSH_AUTH_SOCK, and so is
// a private key that is encrypted or on a security key. For an encrypted key that
// no agent holds, it calls passphrase.
func OpenKey(path string, passphrase func() ([]byte, error)) (*Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the key: %w", err)
	}
	signer, privateErr := ssh.ParsePrivateKey(text)
	if privateErr == nil {
		return &Key{Signer: signer}, nil
	}
	var encrypted *ssh.PassphraseMissingError
	var public ssh.PublicKey
	if errors.As(privateErr, &encrypted) {
		public = encrypted.PublicKey
	}
	if public == nil {
		public = publicKeyOf(path, text)
	}
	err = fmt.Errorf("it is not an SSH key (%w)", privateErr)
	if public != nil {
		var key *Key
		if key, err = fromAgent(public); err == nil {
			return key, nil
		}
	}
	if encrypted != nil {
		if signer, err = decrypt(text, passphrase); err == nil {
			return &Key{Signer: signer}, nil
		}
	}
	return nil, fmt.Errorf("cannot sign with %s: %w", path, err)
}

// publicKeyOf reads the file as a public key, or else the .pub file beside it.
func publicKeyOf(path string, text []byte) ssh.PublicKey {
	beside, _ := os.ReadFile(path + ".pub")
	for _, candidate := range [][]byte{text, beside} {
		if key, _, _, _, err := ssh.ParseAuthorizedKey(candidate); err == nil {
			return key
		}
	}
	return nil
}

func decrypt(text []byte, passphrase func() ([]byte, error)) (ssh.Signer, error) {
	secret, err := passphrase()
	if err != nil {
		return nil, err
	}
	defer clear(secret)
	return ssh.ParsePrivateKeyWithPassphrase(text, secret)
}

func fromAgent(public ssh.PublicKey) (*Key, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("its private key must be in an agent, and SSH_AUTH_SOCK is not set; start ssh-agent, or name the private key")
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("connecting to the agent: %w", err)
	}
	held, err := agent.NewClient(conn).Signers()
	for _, signer := range held {
		if bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
			return &Key{Signer: signer, agent: conn}, nil
		}
	}
	_ = conn.Close()
	if err != nil {
		return nil, fmt.Errorf("listing the agent's keys: %w", err)
	}
	return nil, fmt.Errorf("the agent does not hold %s; add it with ssh-add", Fingerprint(public))
}
