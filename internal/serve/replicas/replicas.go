// Package replicas connects a server to the others that serve the same tenants. The operator lists their addresses, and
// a sandbox's id only selects one from that list. The replicas share no state but a key.
package replicas

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
)

// The size of the key, in bytes.
const (
	minKey = 32
	maxKey = 4096
)

// Config holds the flags that make a server a replica.
type Config struct {
	// Ordinal is this server's place in Addresses, or nil.
	Ordinal   *int
	Addresses []string
	KeyFile   string
}

// Set is all replicas, as one of them sees them.
type Set struct {
	// Ordinal is this server's own.
	Ordinal int
	// Key makes the sandboxes' tokens, so that every replica can check them.
	Key []byte
	// Peers has every other replica.
	Peers []*Peer
}

// Open checks the flags and reads the key. It returns nil for a server that is not a replica.
func (c Config) Open(allowPlainHTTP bool, log *slog.Logger) (*Set, error) {
	if c.Ordinal == nil && len(c.Addresses) == 0 && c.KeyFile == "" {
		return nil, nil
	} else if c.Ordinal == nil || len(c.Addresses) == 0 || c.KeyFile == "" {
		return nil, errors.New("--replica, --replica-urls and --replica-key go together; give all three")
	}
	addresses, err := parseAddresses(c.Addresses, allowPlainHTTP)
	if err != nil {
		return nil, fmt.Errorf("--replica-urls: %w", err)
	} else if *c.Ordinal < 0 || *c.Ordinal >= len(addresses) {
		return nil, fmt.Errorf("--replica is %d, but --replica-urls lists only the replicas 0 to %d; choose one of those, or add a URL for it", *c.Ordinal, len(addresses)-1)
	}
	set := &Set{Ordinal: *c.Ordinal}
	if set.Key, err = readKey(c.KeyFile); err != nil {
		return nil, fmt.Errorf("--replica-key: %w", err)
	}
	transport := newTransport()
	for ordinal, address := range addresses {
		if ordinal != set.Ordinal {
			set.Peers = append(set.Peers, &Peer{Ordinal: ordinal, address: address, transport: transport, log: log})
		}
	}
	return set, nil
}

// Peer returns the replica with an ordinal, or nil if that is this server or is not listed.
func (s *Set) Peer(ordinal int) *Peer {
	for _, peer := range s.Peers {
		if peer.Ordinal == ordinal {
			return peer
		}
	}
	return nil
}

func readKey(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxKey+1))
	if err != nil {
		return nil, err
	}
	key := bytes.TrimSpace(content)
	if len(key) < minKey || len(content) > maxKey {
		return nil, fmt.Errorf("%s must have %d to %d bytes; openssl rand -hex 32 prints a key", name, minKey, maxKey)
	}
	return key, nil
}
