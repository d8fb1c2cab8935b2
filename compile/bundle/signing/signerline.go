package signing

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// allowedSigner is one line of an allowed_signers file.
type allowedSigner struct {
	number     int
	principals string
	key        ssh.PublicKey
	authority  bool
	namespaces string
	// A zero time means that there is no limit.
	after, before time.Time
}

const blanks = " \t"

var errSignerLine = errors.New(`write a name and then a public key, as in "release@example.com ssh-ed25519 AAAA..."`)

// parseSigner parses "PRINCIPALS [OPTIONS] TYPE KEY [COMMENT]". [ssh.ParseAuthorizedKey] is not
// used, because it accepts options that ssh-keygen rejects.
func parseSigner(line string) (signer allowedSigner, err error) {
	end := strings.IndexAny(line, blanks+`"`)
	if end < 0 {
		return signer, errSignerLine
	}
	signer.principals, signer.namespaces = line[:end], "*"
	rest := line[end+1:]
	if line[end] == '"' {
		var quoted string
		quoted, rest, _ = strings.Cut(rest, `"`)
		signer.principals += quoted
	}
	if signer.key = parseKey(rest); signer.key != nil {
		return signer, nil
	}
	options, rest := splitOptions(strings.TrimLeft(rest, blanks))
	if signer.key = parseKey(rest); signer.key == nil {
		return signer, errSignerLine
	}
	return signer, signer.setOptions(options)
}

// parseKey returns the key that text starts with, or nil.
func parseKey(text string) ssh.PublicKey {
	fields := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(blanks, r) })
	if len(fields) < 2 {
		return nil
	}
	blob, err := base64.StdEncoding.DecodeString(fields[1])
	if err != nil {
		return nil
	}
	kind := fields[0]
	if kind == ssh.KeyAlgoRSASHA256 || kind == ssh.KeyAlgoRSASHA512 {
		kind = ssh.KeyAlgoRSA
	}
	if key, err := ssh.ParsePublicKey(blob); err == nil && key.Type() == kind {
		return key
	}
	return nil
}

// splitOptions splits text at commas up to its first blank, and returns what follows that.
// Neither counts between quotes.
func splitOptions(text string) (options []string, rest string) {
	start, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case strings.HasPrefix(text[i:], `\"`):
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ',':
			options, start = append(options, text[start:i]), i+1
		case c == ' ' || c == '\t':
			return append(options, text[start:i]), text[i:]
		}
	}
	return nil, ""
}

func (a *allowedSigner) setOptions(options []string) error {
	seen := map[string]bool{}
	for i, option := range options {
		name, value, _ := strings.Cut(option, "=")
		name = strings.ToLower(name)
		value, quoted := unquote(value)
		var err error
		switch {
		case option == "" && i < len(options)-1:
			continue
		case strings.EqualFold(option, "cert-authority"):
			a.authority = true
		case name != "namespaces" && name != "valid-after" && name != "valid-before":
			err = fmt.Errorf("unknown option %q; the options are cert-authority, namespaces, valid-after and valid-before", option)
		case seen[name]:
			err = fmt.Errorf("the option %s appears twice", name)
		case !quoted:
			err = fmt.Errorf(`the value of %s must be in double quotes, as in %[1]s="..."`, name)
		case name == "namespaces":
			a.namespaces = value
		case name == "valid-after":
			a.after, err = parseTime(value)
		default:
			a.before, err = parseTime(value)
		}
		if err != nil {
			return err
		}
		seen[name] = true
	}
	if !a.before.IsZero() && !a.before.After(a.after) {
		return errors.New("valid-before must be later than valid-after")
	}
	return nil
}

// unquote returns the content of one quoted string, in which \" is the only escape. Unlike ssh-keygen it
// accepts a value with no quotes at all, because files that have one are in use with sbxc.
func unquote(text string) (content string, ok bool) {
	if !strings.Contains(text, `"`) {
		return text, true
	}
	content, opened := strings.CutPrefix(text, `"`)
	content, closed := strings.CutSuffix(content, `"`)
	return strings.ReplaceAll(content, `\"`, `"`), opened && closed && !strings.Contains(strings.ReplaceAll(content, `\"`, ""), `"`)
}

func parseTime(text string) (time.Time, error) {
	zone, digits := time.Local, text
	for _, suffix := range []string{"Z", "UTC"} {
		if rest, found := strings.CutSuffix(strings.ToUpper(text), suffix); found {
			zone, digits = time.UTC, rest
		}
	}
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if t, err := time.ParseInLocation(layout, digits, zone); err == nil && len(digits) == len(layout) && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write YYYYMMDD or YYYYMMDDHHMM[SS], after 1970, with a final Z or UTC for UTC", text)
}
