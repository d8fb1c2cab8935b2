// Package export defines the input and output of every export target: the options, the
// files, and the ways in which those files differ from the policy.
//
// Most programs call [github.com/sbxc/sbxc/compile.Export], which validates the policy
// and the options and adds [RecordFile]. Each target's package also has an Export
// function that does neither, for a program that needs only one target.
package export

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Options supply what a policy leaves open until launch. A target reads only the options
// that it needs, and nothing from the current machine.
type Options struct {
	// Workspace and Home are the directories that ./ and ~/ mean on the machine that will
	// run the export. They must be absolute and clean, with no symbolic links.
	Workspace, Home string
	// Image is a container image. Rootfs is the directory of an unpacked image.
	Image, Rootfs string
	// Claim names the PersistentVolumeClaim that contains the workspace.
	Claim string
	// User runs the workload. The default is 1000:1000.
	User *User
	// Command is the workload's command. If it is empty, the image's default is used.
	Command []string
}

// ErrNoLayout is the error of an export that contains host paths, when the options lack
// Workspace or Home.
var ErrNoLayout = errors.New("this export contains absolute paths; say where ./ and ~/ are on the machine that will run it")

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
	// Notes are assumptions that the export relies on, for the user to check.
	Notes []string
}

// Unaccepted lists the gaps whose feature is not among the accepted ones. Accepting [Globs]
// accepts [Git] too, because std/repo once stated git's rules as globs.
func (r *Result) Unaccepted(accepted []Feature) []Difference {
	return slices.DeleteFunc(slices.Clone(r.Gaps), func(gap Difference) bool {
		return slices.Contains(accepted, gap.Feature) || gap.Feature == Git && slices.Contains(accepted, Globs)
	})
}

// Difference is one thing on which an export and its policy disagree.
type Difference struct {
	Feature Feature `json:"feature"`
	// Witness is one example of the difference. It uses the access notation where that can
	// express it, and free text otherwise.
	Witness string `json:"witness"`
	// Access is the parsed witness, or nil if the witness is free text.
	Access *policy.Access `json:"-"`
	// Why is a clause that states the cause.
	Why string `json:"why"`
	// Origin is the policy entry that the export does not enforce as written, if there is one.
	Origin policy.Origin `json:"origin,omitzero"`
	// More counts the other entries of the same preset that differ in the same way.
	More int `json:"more,omitempty"`
}

// RecordFile is the file in which an export lists its gaps, losses and notes.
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
//
// Deprecated: [github.com/sbxc/sbxc/compile.Export] already returns the encoded record as
// the last file of its result.
func (r Record) Encode() ([]byte, error) {
	text, err := json.MarshalIndent(r, "", "  ")
	return append(text, '\n'), err
}
