package modlock

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"regexp"
	"strings"
	"sync"
)

const (
	// Prefix starts an extends entry that names a parent in another repository.
	Prefix = "git::"
	// DefaultRef is the ref of an address that names none: the repository's default branch.
	DefaultRef = "HEAD"

	maxAddressSize = 2048
	addressForm    = `"git::URL//FILE.sbx?ref=REF"`
)

// Source identifies a module.
type Source struct{ URL, Ref string }

func (s Source) String() string { return s.URL + " at " + s.Ref }

// IsLocal reports whether the repository is a directory of this machine.
func (s Source) IsLocal() bool { return strings.HasPrefix(s.URL, "file://") }

// CheckParent returns an error if a file of this module may not extend one of parent. Otherwise
// a stranger's module could have a private repository of this machine copied and committed.
func (s Source) CheckParent(parent Source) error {
	if parent.IsLocal() && !s.IsLocal() {
		return fmt.Errorf("%s is a remote module, so it cannot name a repository by a file URL", s)
	}
	return nil
}

// MissingFileError returns the error for a path that the module does not have.
func (s Source) MissingFileError(name string) error {
	return fmt.Errorf("%s has no file %q at the commit in use; symbolic links, submodules and node_modules are not copied", s, name)
}

// lazyPattern compiles on first use, because every launch pays for package initialisation.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	unsafeInName     = lazyPattern(`[^a-z0-9._]+`)
	directoryPattern = lazyPattern(`^[a-z0-9._]*-[a-z0-9._]*-[0-9a-f]{12}$`)
)

// DirectoryName returns the name of the module's copy. It does not depend on the commit, so
// that an update shows as a change of the same files.
func (s Source) DirectoryName() string {
	readable := func(text string) string {
		text = strings.Trim(unsafeInName().ReplaceAllString(strings.ToLower(text), "_"), "._")
		return text[:min(len(text), 24)]
	}
	repository := strings.TrimSuffix(strings.TrimSuffix(s.URL, ".git"), "/")
	sum := sha256.Sum256([]byte(s.URL + " " + s.Ref))
	return fmt.Sprintf("%s-%s-%x", readable(repository[strings.LastIndexAny(repository, "/:")+1:]), readable(s.Ref), sum[:6])
}

// IsDirectoryName reports whether [Source.DirectoryName] could return a name.
func IsDirectoryName(name string) bool { return directoryPattern().MatchString(name) }

// Address is a parsed git::URL//FILE.sbx:NAME?ref=REF.
type Address struct {
	Source
	// File is a clean path from the top of the repository.
	File string
	// Policy is empty if the address names none.
	Policy string
}

// ParseAddress parses an extends entry that starts with [Prefix]. Its errors never quote the URL,
// which may contain a password.
func ParseAddress(text string) (Address, error) {
	if len(text) > maxAddressSize {
		return Address{}, fmt.Errorf("an address is limited to %d bytes", maxAddressSize)
	}
	location, query, hasQuery := strings.Cut(strings.TrimPrefix(text, Prefix), "?")
	start := 0
	if i := strings.Index(location, "//"); i > 0 && location[i-1] == ':' {
		start = i + len("//")
	}
	repository, file, hasFile := strings.Cut(location[start:], "//")
	a := Address{Source: Source{URL: strings.TrimRight(location[:start]+repository, "/"), Ref: DefaultRef}}
	if err := checkURL(a.URL); err != nil {
		return Address{}, err
	}
	if i := strings.LastIndex(file, ".sbx:"); i >= 0 && !strings.Contains(file[i:], "/") {
		file, a.Policy = file[:i+len(".sbx")], file[i+len(".sbx:"):]
	}
	if a.File = path.Clean(file); !hasFile || !strings.HasSuffix(file, ".sbx") {
		return Address{}, errors.New("name a .sbx file after two slashes and before the ref, as in " + addressForm)
	} else if !fs.ValidPath(a.File) {
		return Address{}, errors.New("the file is outside the repository; name it from the repository's top, as in " + addressForm)
	}
	if !hasQuery {
		return a, nil
	}
	ref, ok := strings.CutPrefix(query, "ref=")
	if !ok || strings.Contains(ref, "&") {
		return Address{}, errors.New("the only parameter is ref, as in " + addressForm)
	} else if strings.Contains(ref, ":") {
		return Address{}, errors.New(`a policy's name follows the file, as in "git::URL//FILE.sbx:NAME?ref=REF"`)
	}
	if a.Ref = ref; IsCommit(strings.ToLower(ref)) {
		a.Ref = strings.ToLower(ref)
	}
	return a, checkRef(a.Ref)
}

// No part of a URL starts with a dash, which git or ssh could take for an option. The path of the
// scp-like form does not start with a colon, which would name a remote helper such as ext.
const (
	userPart = `(?:\w[\w.+~%-]*@)?`
	hostPart = `(\w[\w.-]*|\[[0-9a-fA-F:.]+\])`
	pathPart = `[\w.~%+@=,:/()-]*`
)

var (
	networkURL = lazyPattern(`^(https?|ssh)://` + userPart + hostPart + `(?::\d{1,5})?(?:/` + pathPart + `)?$`)
	scpURL     = lazyPattern(`^` + userPart + hostPart + `:/?[\w.~]` + pathPart + `$`)
	fileURL    = lazyPattern(`^file:///` + pathPart + `$`)
	password   = lazyPattern(`^[^/@]*(:|%3[aA])[^/@]*@`)
	refPattern = lazyPattern(`^[\pL\pN_][\pL\pM\pN_.+@/=,-]*$`)
)

func checkURL(url string) error {
	authority := url
	if _, rest, ok := strings.Cut(url, "://"); ok {
		authority = rest
	}
	if password().MatchString(authority) {
		return errors.New("the URL contains a password; remove it, and give it to a git credential helper")
	}
	switch match := networkURL().FindStringSubmatch(url); {
	case match != nil && match[1] == "http" && !isLoopback(match[2]):
		return errors.New("anyone on the network could change what an http:// URL returns; use https://")
	case match != nil || scpURL().MatchString(url) || fileURL().MatchString(url):
		return nil
	}
	return errors.New("write the URL as https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH, and percent-encode unusual characters, such as %20 for a space")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && address.IsLoopback()
}

func checkRef(ref string) error {
	if !refPattern().MatchString(ref) || strings.Contains(ref, "..") {
		return errors.New("the ref must be a tag, a branch or a commit, as in ?ref=v3")
	}
	return nil
}
