// Package secrets holds the credentials that a workload uses and never sees. The workload has
// placeholders. The broker replaces them in request headers, and masks the real values in
// responses. No error from this package contains a value.
package secrets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
)

const (
	placeholderPrefix = "sbxc-placeholder-"
	// maxPastValues is how many of a secret's latest values are masked.
	maxPastValues = 8
)

// Placeholder returns the text that replaces a secret in the sandbox. It is the same in every
// run, so that a program may save it in its settings. Knowing it grants nothing.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return placeholderPrefix + hex.EncodeToString(sum[:12])
}

// Broker holds the secrets of one policy.
type Broker struct {
	source  Source
	entries []*entry

	mu sync.Mutex
}

type entry struct {
	secret      *policy.Secret
	placeholder string
	command     *command
	// past holds the latest values, and mask covers them. The broker's lock guards both.
	past []string
	mask Mask

	mu    sync.Mutex
	value string
	read  time.Time
}

// NewBroker reads every secret of the policy, so that a missing one refuses the run.
func NewBroker(ctx context.Context, source Source) (*Broker, error) {
	b := &Broker{source: source}
	all := source.Decider.Policy().Secrets
	for i := range all {
		secret := &all[i]
		e := &entry{secret: secret, placeholder: Placeholder(secret.Name)}
		if b.entries = append(b.entries, e); len(secret.Command) > 0 {
			var err error
			if e.command, err = source.prepare(secret.Command); err != nil {
				return nil, wrapError(secret, err)
			}
		}
		if _, err := b.Value(ctx, secret); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func wrapError(secret *policy.Secret, err error) error {
	if where := secret.Origin.String(); where != "" {
		return fmt.Errorf("secret %q (%s): %w", secret.Name, where, err)
	}
	return fmt.Errorf("secret %q: %w", secret.Name, err)
}

// Value returns one of the policy's secrets, read again if its ttl has passed.
func (b *Broker) Value(ctx context.Context, secret *policy.Secret) (string, error) {
	e := b.entries[slices.IndexFunc(b.entries, func(e *entry) bool { return e.secret.Name == secret.Name })]
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.value != "" && (secret.TTL == 0 || time.Since(e.read) < secret.TTL) {
		return e.value, nil
	}
	value, err := b.source.read(ctx, secret, e.command)
	if err != nil {
		return "", wrapError(secret, err)
	}
	if value != e.value {
		b.remember(e, value)
	}
	e.value, e.read = value, time.Now()
	return value, nil
}

func (b *Broker) remember(e *entry, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.past = append(e.past[max(0, len(e.past)+1-maxPastValues):], value)
	e.mask = NewMask(e.past...)
}

// Mask returns a mask for the values read so far of the secrets that may be sent to a server.
// Masking any other secret would let the workload confirm a guess at it.
func (b *Broker) Mask(mayBeSent func(*policy.Secret) bool) Mask {
	b.mu.Lock()
	defer b.mu.Unlock()
	var mask Mask
	for _, e := range b.entries {
		if mayBeSent(e.secret) {
			mask = mask.With(e.mask)
		}
	}
	return mask
}
