// Package export holds what every export target takes and gives: the options, the
// files, and the account of how those files differ from the policy.
package export

import (
	"encoding/json"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Options say what a policy leaves to the launch. A target reads those that it
// needs, and nothing of the machine that it runs on.
type Options struct {
	// Workspace and Home are where ./ and ~/ lie on the machine that will run the
	// export: absolute, clean and free of links.
	Workspace, Home string
	// Image is a container image, and Rootfs the directory of an unpacked one.
	Image, Rootfs string
	// Claim names the PersistentVolumeClaim that holds the workspace.
	Claim string
	// User runs the workload. If it is nil, that is 1000:1000.
	User *User
	// Command is empty for the image's own.
	Command []string
}

// User is a user and a group, by number.
type User struct{ UID, GID uint32 }

// RunAs returns the user that runs the workload.
func (o Options) RunAs() User {
	if o.User == nil {
		return User{UID: 1000, GID: 1000}
	}
	return *o.User
}

// File is one file of an export.
type File struct {
	Name       string
	Content    []byte
	Executable bool
}

// Result is an export, and how it differs from its policy.
type Result struct {
	Files []File
	// Gaps are what the policy denies and the export allows.
	Gaps []Difference
	// Losses are what the policy allows and the export does not.
	Losses []Difference
	// Notes are what the export relies on.
	Notes []string
}

// Unaccepted lists the gaps whose feature is not among the accepted ones.
func (r *Result) Unaccepted(accepted []Feature) []Difference {
	return slices.DeleteFunc(slices.Clone(r.Gaps), func(gap Difference) bool { return slices.Contains(accepted, gap.Feature) })
}

// Difference is one thing on which an export and its policy disagree.
type Difference struct {
	Feature Feature `json:"feature"`
	// Witness is one instance. Where the access notation cannot say it, it has a
	// spelling of its own.
	Witness string `json:"witness"`
	// Access is the witness if the notation can say it.
	Access *policy.Access `json:"-"`
	// Why is a clause that gives the cause.
	Why string `json:"why"`
	// Origin is the entry that is not honoured, if one is to blame.
	Origin policy.Origin `json:"origin,omitzero"`
	// More counts the other entries of the same preset that differ in the same way.
	More int `json:"more,omitempty"`
}

// RecordFile is the file in which an export keeps its account.
const RecordFile = "export.json"

// Record is the content of [RecordFile].
type Record struct {
	Version int          `json:"version"`
	Target  string       `json:"target"`
	Policy  string       `json:"policy"`
	Files   []string     `json:"files"`
	Gaps    []Difference `json:"gaps"`
	Losses  []Difference `json:"losses"`
	Notes   []string     `json:"notes"`
}

// Encode returns the text of the file.
func (r Record) Encode() ([]byte, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return append(text, '\n'), err
}
