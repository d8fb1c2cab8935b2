// Package envvalue expands the values of env.set, for the runner and the exports.
package envvalue

import (
	"net/url"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

const homeURL = "file://~/"

// Expand replaces a leading ./ or ~/ with the workspace or the home directory, and the ~ of each file://~/.
func Expand(value string, layout policy.Layout) string {
	home := strings.TrimSuffix(layout.Home, "/") + "/"
	// A comma would end the URL in a list.
	value = strings.ReplaceAll(value, homeURL, strings.ReplaceAll((&url.URL{Scheme: "file", Path: home}).String(), ",", "%2C"))
	for _, anchor := range []struct{ prefix, dir string }{{"./", layout.Workspace}, {"~/", layout.Home}} {
		if rest, ok := strings.CutPrefix(value, anchor.prefix); ok && rest == "" {
			return anchor.dir
		} else if ok {
			return strings.TrimSuffix(anchor.dir, "/") + "/" + rest
		}
	}
	return value
}
