package learn

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// maxAccessesPerNote bounds the accesses that one note names.
const maxAccessesPerNote = 3

// proposer extends a draft until it covers every need that lint accepts.
type proposer struct {
	*Session
	needs []need
	draft draft
	// decider answers for the base and the draft together.
	decider *policy.Decider
	// problems are those that the base already has, and so do not count against a change.
	problems []string
	// leftOut says why a need is not granted, where no rule of the policy says so.
	leftOut map[policy.Access]string
	notes   []string
	scans   map[string]scan
	private []privateDir
}

func newProposer(s *Session, needs []need) (*proposer, error) {
	p := &proposer{Session: s, needs: needs, leftOut: map[policy.Access]string{}, scans: map[string]scan{}}
	if s.Base == nil {
		p.draft.extend(secretsPreset)
	}
	if len(s.Pass) > 0 {
		p.draft.pass, p.draft.capabilities = s.Pass, []policy.Capability{policy.EnvironmentAccess}
	}
	current, err := p.draft.policy(s.Base)
	if err != nil {
		return nil, err
	}
	p.decider, p.problems = current.Decider(s.Layout), problemsIn(current)
	return p, nil
}

// problemsIn lists the reasons for which a policy fails sbxc lint or sbxc test.
func problemsIn(p *policy.Policy) (problems []string) {
	for _, f := range lint.Check([]lint.Subject{{Policy: p, File: draftFile}}, lint.Options{})[0].Findings {
		if f.Severity >= lint.High && !f.Waived {
			problems = append(problems, fmt.Sprintf("lint rule %s reports %s", f.Rule, f.Match))
		}
	}
	decider := p.Decider(policy.AssumedLayout())
	for _, test := range p.Tests {
		for _, claim := range test.Claims {
			if claim.Want != policy.Allow && decider.Decide(claim.Access).Effect != claim.Want {
				problems = append(problems, fmt.Sprintf("test %q expects %s for %s", test.Name, claim.Want, claim.Access))
			}
		}
	}
	return problems
}

// try applies a change to the draft. If that causes a new problem, it discards the change and
// returns the problem.
func (p *proposer) try(change func(*draft)) (problem string) {
	next := p.draft
	change(&next)
	changed, err := next.policy(p.Base)
	if err != nil {
		return err.Error()
	}
	for _, problem := range problemsIn(changed) {
		if !slices.Contains(p.problems, problem) {
			return problem
		}
	}
	p.draft, p.decider = next, changed.Decider(p.Layout)
	return ""
}

// decide returns the draft's decision on a need. The list of programs does not restrict libraries.
func (p *proposer) decide(n need) policy.Decision {
	decision := p.decider.Decide(n.Access)
	if n.library && decision.Cause == policy.CausePrograms {
		c := p.decider.Tree().At(p.Layout.Resolve(n.Path))
		if decision = p.decider.Decide(policy.Access{Verb: policy.Read, Path: n.Path}); decision.Effect == policy.Allow && !c.Region().Rights.Has(policy.MayExecute) {
			decision = policy.Decision{Effect: policy.Deny, Cause: policy.CauseUngranted, Reason: "no paths.execute entry covers it"}
		}
	}
	return decision
}

// unmet lists the denied needs that a new grant could allow. No grant overrides a deny entry.
func (p *proposer) unmet(verbs ...policy.Verb) (unmet []need) {
	for _, n := range p.needs {
		if !slices.Contains(verbs, n.Verb) || p.leftOut[n.Access] != "" {
			continue
		}
		if decision := p.decide(n); decision.Cause == policy.CauseUngranted || decision.Cause == policy.CausePrograms {
			unmet = append(unmet, n)
		}
	}
	return unmet
}

func (p *proposer) leaveOut(needs []need, why string) {
	for _, n := range needs {
		if why != "" {
			p.leftOut[n.Access] = why
		}
	}
}

// unmetNotes says what the proposal does not allow, with one note for each reason.
func (p *proposer) unmetNotes() (notes []string) {
	var reasons []string
	accesses, again := map[string][]string{}, false
	for _, n := range p.needs {
		decision := p.decide(n)
		// A change that git's rules accepted while learning is accepted under the proposal too.
		if decision.Effect != policy.Deny || decision.Cause == policy.CausePathGitContent && !p.deniedWhileLearning[n.Access] {
			again = again || p.deniedWhileLearning[n.Access] && n.Verb != policy.Syscall && decision.Effect == policy.Allow
			continue
		}
		reason := cmp.Or(p.leftOut[n.Access], decision.Reason)
		reasons, accesses[reason] = with(reasons, reason), with(accesses[reason], n.String())
	}
	for _, reason := range reasons {
		list := accesses[reason]
		text := strings.Join(list[:min(len(list), maxAccessesPerNote)], ", ")
		if more := len(list) - maxAccessesPerNote; more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
		notes = append(notes, fmt.Sprintf("left out %s (%s)", text, reason))
	}
	if again {
		notes = append(notes, "some of these accesses were denied while learning, so the command may need more; run learn again with this policy")
	}
	return notes
}

func (p *proposer) finish(result *runner.Result) (*Proposal, error) {
	notes := append(p.notes, p.unmetNotes()...)
	if result.Exit != 0 {
		notes = append(notes, fmt.Sprintf("the command ended with status %d, so it may need more than was observed", result.Exit))
	}
	d, head := p.draft, "# Learned from one run. Read it before you rely on it: sbxc lint shows what it allows.\n"
	d.name, d.description = suggest.PolicyName(path.Base(p.Layout.Workspace)), fmt.Sprintf("What %s needs.", commandName(p.Args))
	if base := p.Base; base != nil {
		d.capabilities = slices.DeleteFunc(slices.Clone(d.capabilities), base.Has)
		if string(d.render()) == string(draft{name: d.name, description: d.description}.render()) {
			return &Proposal{Notes: append(notes, fmt.Sprintf("there is nothing to add to policy %q", base.Name))}, nil
		}
		d.name, d.description = base.Name+"-learned", fmt.Sprintf("What %s needs beyond %s.", commandName(p.Args), base.Name)
		head = "# Additions, learned from one run. Move them into the policy, or save this file beside it.\n"
		if p.Extends == "" {
			head = "# Additions, learned from one run. Move them into the bundle's source, and compile it again.\n"
		} else {
			d.extends, d.vars = append([]string{p.Extends}, d.extends...), p.Given
		}
		// These two lists replace the inherited ones.
		for _, c := range base.Capabilities {
			if len(d.capabilities) > 0 {
				d.capabilities = with(d.capabilities, c.Name)
			}
		}
		for _, program := range base.Programs {
			if len(d.programs) > 0 {
				d.programs = with(d.programs, program.Name)
			}
		}
	}
	for _, note := range notes {
		head += "# Note: " + plain.Line(note) + "\n"
	}
	text, err := lang.Format(draftFile, append([]byte(head), d.render()...))
	return &Proposal{Text: text, Notes: notes}, err
}

// commandName includes the first argument only if it is a short plain word, because an argument
// may be a credential.
func commandName(args []string) string {
	name := plain.Line(path.Base(args[0]))
	if len(args) > 1 && len(args[1]) <= 12 && args[1] != "" && strings.Trim(args[1], "abcdefghijklmnopqrstuvwxyz") == "" {
		name += " " + args[1]
	}
	return name
}
