package lang

import "fmt"

// MaxFileSize is the most bytes that a policy or schema file may hold.
const MaxFileSize = 8 << 20

const (
	maxNesting = 64
	maxChain   = 32
	maxEntries = 200_000

	// The rest bound what a file within the limits above could still cost.

	// maxTotalSize bounds a file with all that it extends.
	maxTotalSize = 4 * MaxFileSize
	// maxFolded bounds the entries of a file's policies together, inherited ones too.
	maxFolded = 5 * maxEntries
	// maxTokens leaves room for maxEntries strings, each on a line of its own.
	maxTokens = 1_200_000
	// maxOperators bounds the parser's recursion where no bracket does.
	maxOperators = 10_000
	// maxJoined allows a heredoc of about a thousand lines.
	maxJoined = 32 << 20
	// maxDigits bounds a number's text, which takes quadratic time to read.
	maxDigits = 100
	// maxSteps bounds evaluation. A step is one value, or bytesPerStep of a string.
	maxSteps     = 3_000_000
	bytesPerStep = 16
	// maxDiagnostics is how many faults are reported.
	maxDiagnostics = 100
)

// budget is what one load has used.
type budget struct {
	read, tokens, entries, steps int
	// spent says that a limit was passed, and that nothing more is evaluated.
	spent bool
}

func checkSize(text []byte) error {
	if len(text) > MaxFileSize {
		return fmt.Errorf("a source file is limited to %d MiB", MaxFileSize>>20)
	}
	return nil
}
