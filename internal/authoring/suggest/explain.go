package suggest

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
)

// Explain writes the decision on an access for a person: its rule and line, the
// layers that enforce it, and for a denial the edit that would allow it.
func Explain(w io.Writer, decider *policy.Decider, access policy.Access) policy.Effect {
	decision := decider.Decide(access)
	row := func(label, format string, args ...any) {
		fmt.Fprintf(w, "  %-9s %s\n", label, plain.Line(fmt.Sprintf(format, args...)))
	}
	verdict := string(decision.Effect)
	switch {
	case decision.Guarded:
		verdict += " (guarded)"
	case decision.Cause == policy.CausePathGitContent:
		verdict += " (unless harmless)"
	case decision.Effect == policy.Deny:
		verdict += " (always)"
	}
	fmt.Fprintf(w, "%s: %s\n", verdict, plain.Line(access.String()))
	row("because", "%s", decision.Reason)
	if at := decision.Origin; at.FromPreset() {
		row("at", "%s, extended at %s", at.Position, at.Via)
	} else if at.File != "" {
		row("at", "%s", at.Position)
	}
	layers := make([]string, len(decision.Layers))
	for i, layer := range decision.Layers {
		if layers[i] = string(layer); layer == policy.LayerGate {
			layers[i] = "egress proxy"
		}
	}
	row("layers", "%s", strings.Join(layers, ", "))
	if decision.Guarded {
		row("note", "guarded: enforced for paths that exist at launch, and after a short delay for paths that the host creates later")
	}
	if decision.Cause == policy.CausePathBlank && access.Verb == policy.Read {
		row("note", "a blank file can be opened, and reads as empty")
	}
	if decision.Cause == policy.CausePathGitContent {
		row("note", "git init, git clone and git remote add work; a setting that names a command is refused")
	}
	if decision.Private {
		row("note", "the path is private to the sandbox; it is not the host's file of that name")
	}
	if layout := decider.Tree().Layout(); strings.HasPrefix(string(access.Path), "/") {
		row("assumes", "the home directory is %s, and the workspace %s", layout.Home, layout.Workspace)
	}
	edit, err := For(decider, access)
	if fix := Outside(decision, access); fix != "" {
		row("to allow", "%s", fix)
	} else if err != nil {
		row("to allow", "no edit can: %v", err)
	}
	label := "to allow"
	for _, step := range edit.Steps {
		row(label, "%s", step)
		label = ""
	}
	for _, caveat := range edit.Caveats {
		row("note", "%s", caveat)
	}
	return decision.Effect
}
