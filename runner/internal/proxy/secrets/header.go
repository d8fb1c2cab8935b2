package secrets

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Named lists the secrets whose placeholders are in a request's headers.
func (b *Broker) Named(header http.Header) []*policy.Secret {
	var named []*policy.Secret
	for _, values := range header {
		for _, value := range values {
			if text, _ := decodeHeader(value); strings.Contains(text, placeholderPrefix) {
				for _, e := range b.entries {
					if strings.Contains(text, e.placeholder) && !slices.Contains(named, e.secret) {
						named = append(named, e.secret)
					}
				}
			}
		}
	}
	return named
}

// Insert replaces a secret's placeholder with its value in a request's headers.
func (b *Broker) Insert(ctx context.Context, header http.Header, secret *policy.Secret) error {
	secretValue, err := b.Value(ctx, secret)
	if err != nil {
		return err
	}
	placeholder := Placeholder(secret.Name)
	for _, values := range header {
		for i, value := range values {
			text, basic := decodeHeader(value)
			if !strings.Contains(text, placeholder) {
				continue
			}
			if values[i] = strings.ReplaceAll(text, placeholder, secretValue); basic {
				values[i] = "Basic " + base64.StdEncoding.EncodeToString([]byte(values[i]))
			}
		}
	}
	return nil
}

// decodeHeader returns a header's value, decoded if it is Basic authentication.
func decodeHeader(value string) (text string, basic bool) {
	if scheme, encoded, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
		if decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " =")); err == nil {
			return string(decoded), true
		}
	}
	return value, false
}
