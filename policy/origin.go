package policy

import "strconv"

// Position is a place in a source file. File is relative to the directory of the loaded
// file, so that it reveals nothing about the machine. For a preset it is the preset's
// name, such as std/secrets. Lines and columns count from 1, and columns count grapheme
// clusters.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String returns FILE:LINE, or "" if the position has no file.
func (p Position) String() string {
	if p.File == "" {
		return ""
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Origin says where an entry was written. It is zero for defaults and for the
// system base.
type Origin struct {
	Position
	// Via is set only on a preset's entries: the extends entry, outside any
	// preset, that brought the preset in.
	Via Position `json:"via,omitzero"`
}

// FromPreset reports whether the entry comes from a preset.
func (o Origin) FromPreset() bool { return o.Via.File != "" }

// Editable returns the position that the author can change: the entry itself, or the
// extends entry that brought in its preset.
func (o Origin) Editable() Position {
	if o.FromPreset() {
		return o.Via
	}
	return o.Position
}
