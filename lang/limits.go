package lang

import "github.com/sbxc/sbxc/internal/base/hcleval"

// MaxFileSize is the maximum size of a policy or schema file, in bytes.
const MaxFileSize = hcleval.MaxFileSize

// Package hcleval has the limits on parsing and evaluation.
const (
	maxChain = 32
	// maxTotalSize limits the size of a file together with everything that it extends.
	maxTotalSize = 4 * MaxFileSize
	// maxMerged limits the entries of all of a file's policies, including inherited ones.
	maxMerged = 5 * hcleval.MaxEntries
)

// budget is what one load has used.
type budget struct {
	// read counts the bytes of all files.
	read int
	// merged counts the entries of all of the file's policies, including inherited ones.
	merged int
}

func checkSize(text []byte) error { return hcleval.CheckSize(text) }
