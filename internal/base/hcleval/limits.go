package hcleval

import "fmt"

// MaxFileSize is the maximum size of a source file, in bytes.
const MaxFileSize = 8 << 20

const (
	// MaxNesting limits the depth of brackets, blocks and values.
	MaxNesting = 64
	// MaxEntries limits the values that are read from attributes.
	MaxEntries = 200_000

	// The remaining limits bound the cost of a file that is within the limits above.

	// maxTokens leaves room for MaxEntries strings, each on a line of its own.
	maxTokens = 1_200_000
	// maxOperators limits the parser's recursion in expressions without brackets.
	maxOperators = 10_000
	// maxJoined allows a heredoc of about a thousand lines.
	maxJoined = 32 << 20
	// MaxDigits limits the length of a number, which takes quadratic time to parse.
	MaxDigits = 100
	// maxSteps limits evaluation. A step is one value, or BytesPerStep bytes of a string.
	maxSteps = 3_000_000
	// BytesPerStep is the length of a string that costs one step.
	BytesPerStep = 16
	// maxDiagnostics is the number of errors that are reported.
	maxDiagnostics = 100
)

// budget is what one [Evaluator] has used.
type budget struct {
	tokens, entries, steps int
	// exceeded means that a limit was exceeded, so nothing more is evaluated.
	exceeded bool
}

// CheckSize refuses a text that is larger than [MaxFileSize].
func CheckSize(text []byte) error {
	if len(text) > MaxFileSize {
		return fmt.Errorf("a source file is limited to %d MiB", MaxFileSize>>20)
	}
	return nil
}
