// Package hclquote writes HCL string literals. It links HCL, so the runner must not import it.
package hclquote

import (
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Quote returns a string literal that HCL reads back as text. The literal is one line of
// printable characters, so it is also safe to show on a terminal.
func Quote(text string) string {
	return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
}
