package gitconfig

import (
	"errors"
	"slices"
	"strings"
)

// Location is where a URL leads. One field is set.
type Location struct {
	Host string
	// Path may be relative to the directory in which git runs.
	Path string
}

// Locate reads a repository's URL. It refuses any that git could read in another way, or would hand to a
// remote helper.
func Locate(url string) (Location, error) {
	scheme, rest, hasScheme := strings.Cut(url, "://")
	colon, slash := strings.IndexByte(url, ':'), strings.IndexByte(url, '/')
	var authority, tail string
	isHTTP := hasScheme && (scheme == "https" || scheme == "http")
	switch {
	case url == "" || strings.ContainsFunc(url, func(r rune) bool { return r < ' ' }) || strings.Contains(url, "@["):
		return Location{}, errors.New("it is not a plain URL or path")
	case hasScheme && scheme == "file" && strings.HasPrefix(rest, "/") && !strings.Contains(rest, "%"):
		return Location{Path: rest}, nil
	case isHTTP, hasScheme && slices.Contains([]string{"ssh", "git"}, scheme):
		authority, tail, _ = strings.Cut(rest, "/")
	case hasScheme, colon >= 0 && strings.HasPrefix(url[colon:], "::"):
		return Location{}, errors.New("only https, http, ssh, git and file URLs are accepted")
	case url[0] == '~' || url[0] == '[':
		return Location{}, errors.New("it is not a plain URL or path")
	case colon < 0 || slash >= 0 && slash < colon:
		return Location{Path: url}, nil
	default:
		authority, tail = url[:colon], url[colon+1:]
	}
	user, host := "", authority
	if i := strings.LastIndexByte(authority, '@'); i >= 0 {
		user, host = authority[:i], authority[i+1:]
	}
	host, port, _ := strings.Cut(host, ":")
	// Git decodes the whole of any other URL before it looks for the host, and ssh expands the user's name.
	plain := isHTTP && consistsOf(user, "-._~%:+") || consistsOf(user, "-._") && !strings.ContainsAny(tail, "%[")
	if !plain || host == "" || !consistsOf(host, "-._") || strings.Trim(port, "0123456789") != "" || host[0] == '-' || strings.HasPrefix(user, "-") {
		return Location{}, errors.New("its host or user has unusual characters")
	}
	return Location{Host: host}, nil
}

// consistsOf reports whether text has only ASCII letters, digits and some other characters.
func consistsOf(text, others string) bool {
	return !slices.ContainsFunc([]byte(text), func(c byte) bool {
		return !isLetter(c) && (c < '0' || c > '9') && strings.IndexByte(others, c) < 0
	})
}
