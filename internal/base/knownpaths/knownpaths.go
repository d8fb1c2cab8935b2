// Package knownpaths is the table of the paths at which tools keep credentials, and code that they
// run unasked. The presets std/secrets and std/repo, lint and learn all take their lists from it.
//
// Lint takes its witness from the first row that a grant exposes, and stored waivers match that
// witness. So add rows only at the end of a list, and never change an Example.
package knownpaths

import "strings"

// Row is a file or directory of the table.
type Row struct {
	// Path starts with / for an absolute path, ~/ for a path in a home directory, ./ for a
	// path in a checkout, or **/ for a name that counts in any directory. A final slash
	// makes it a directory. A name may contain one *, which matches any run of characters.
	Path string
	// Holds says what is kept there, as a noun phrase.
	Holds string
	// Example is a file that the directory usually contains, or a typical value for the *.
	Example string
}

// PolicyInputs names what decides a policy's meaning, or how lint judges it, apart from .sbx files: lint's
// configuration, the lock and the vendored parents. They are not in [AutoRun], because the host runs none of them.
var PolicyInputs = []string{".sbxc.hcl", "sbxc.lock", ".sbx"}

// Denied returns the deny entries of std/secrets. A checkout's files are denied in every directory.
// The **/ rows are left out: they also match test data, so lint reports them only when a grant names them.
func Denied() (entries []string) {
	for _, row := range Credentials {
		entry := strings.TrimSuffix(row.Path, "/")
		if name, ok := strings.CutPrefix(entry, "./"); ok {
			entries = append(entries, "**/"+name)
		} else if !strings.HasPrefix(entry, "**/") {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Protected returns the protect entries of std/repo: the rows in a checkout, apart from git's own
// files, which paths.git covers, and [PolicyInputs] in every directory of the workspace.
func Protected() (entries []string) {
	for _, row := range AutoRun {
		if strings.HasPrefix(row.Path, "./") && !strings.HasPrefix(row.Path, "./.git/") {
			entries = append(entries, strings.TrimSuffix(row.Path, "/"))
		}
	}
	for _, name := range PolicyInputs {
		// A guard follows a link only at a path that it names in full, so the top is named as well.
		entries = append(entries, "./"+name, "./**/"+name)
	}
	return entries
}
