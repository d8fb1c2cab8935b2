package lang

import "fmt"

// MaxFileSize is the maximum size of a policy or schema file, in bytes.
const MaxFileSize = 8 << 20

const (
	maxNesting = 64
	maxChain   = 32
	maxEntries = 200_000

	// The remaining limits bound the cost of a file that is within the limits above.

	// maxTotalSize limits the size of a file together with everything that it extends.
	maxTotalSize = 4 * MaxFileSize
	// maxMerged limits the entries of all of a file's policies, including inherited ones.
	maxMerged = 5 * maxEntries
	// maxTokens leaves room for maxEntries strings, each on a line of its own.
	maxTokens = 1_200_000
	// maxOperators limits the parser's recursion in expressions without brackets.
	maxOperators = 10_000
	// maxJoined allows a heredoc of about a thousand lines.
	maxJoined = 32 << 20
	// maxDigits limits the length of a number, which takes quadratic time to parse.
	maxDigits = 100
	// maxSteps limits evaluation. A step is one value, or bytesPerStep bytes of a string.
	maxSteps     = 3_000_000
	bytesPerStep = 16
	// maxDiagnostics is the number of errors that are reported.
	maxDiagnostics = 100
)

// budget is what one load has used.
type budget struct {
	read, tokens, entries, steps int
	// exceeded means that a limit was exceeded, so nothing more is evaluated.
	exceeded bool
}

func checkSize(text []byte) error {
	if len(text) > MaxFileSize {
		return fmt.Errorf("a source file is limited to %d MiB", MaxFileSize>>20)
	}
	return nil
}
