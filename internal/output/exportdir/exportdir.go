// Package exportdir writes an export to a directory, unless it allows more than its policy in a
// way that the user has not accepted.
package exportdir

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Request is what the user asked for.
type Request struct {
	Policy  *policy.Policy
	Target  string
	Options export.Options
	// Accepted are the features in which the export may have gaps.
	Accepted []export.Feature
	Dir      string
}

// Write prints how an export differs from its policy, and then writes it.
func Write(messages io.Writer, r Request, result *export.Result) error {
	printDifferences(messages, "gaps, which the policy denies and the export allows", result.Gaps)
	printDifferences(messages, "losses, which the policy allows and the export does not", result.Losses)
	for _, note := range result.Notes {
		fmt.Fprintln(messages, "note:", plain.Line(note))
	}
	if open := result.Unaccepted(r.Accepted); len(open) > 0 {
		return fmt.Errorf("the %s export would allow more than policy %q, so nothing is written; to export anyway, pass --accept-gaps=%s\n"+
			"(these are not yet accepted: %s)", r.Target, r.Policy.Name, featureList(result.Gaps), featureList(open))
	}
	if err := compile.WriteExport(result, r.Dir); err != nil {
		return err
	}
	if abs, err := filepath.Abs(r.Dir); err == nil && r.Options.Workspace != "" {
		decider := r.Policy.Decider(policy.Layout{Workspace: r.Options.Workspace, Home: r.Options.Home})
		if decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(abs + "/" + export.RecordFile)}).ReachesHost() {
			fmt.Fprintf(messages, "sbxc: warning: the workload can rewrite %s; keep the export and the policy outside the paths that it can write\n", plain.Line(r.Dir))
		}
	}
	return nil
}

func featureList(differences []export.Difference) string {
	var names []string
	for _, d := range differences {
		names = append(names, string(d.Feature))
	}
	return strings.Join(slices.Compact(names), ",")
}

// printDifferences prints each cause once, with its witnesses beneath it.
func printDifferences(w io.Writer, title string, differences []export.Difference) {
	for i, d := range differences {
		if i == 0 {
			fmt.Fprintln(w, title+":")
		}
		if i == 0 || d.Feature != differences[i-1].Feature || d.Why != differences[i-1].Why {
			fmt.Fprintf(w, "  %s: %s\n", d.Feature, plain.Line(d.Why))
		}
		line := d.Witness
		if d.More > 0 {
			line += fmt.Sprintf("  (and %d more of %s)", d.More, d.Origin.File)
		} else if d.Origin.File != "" {
			line += fmt.Sprintf("  (%s)", d.Origin)
		}
		fmt.Fprintln(w, "     ", plain.Line(line))
	}
}
