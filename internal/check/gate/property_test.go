package gate

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// modelPolicy is a policy whose meaning the test computes by itself. Its id lasts through renames.
type modelPolicy struct {
	id         int
	file, name string
	parents    []int
	// entries has "read NAME", "deny NAME", "host NAME" and "pass NAME".
	entries []string
	waivers string
}

type model []*modelPolicy

var modelNames = []string{"a", "b", "c"}

func (m model) clone() (c model) {
	for _, p := range m {
		c = append(c, &modelPolicy{p.id, p.file, p.name, slices.Clone(p.parents), slices.Clone(p.entries), p.waivers})
	}
	return c
}

func (m model) find(id int) *modelPolicy {
	if i := slices.IndexFunc(m, func(p *modelPolicy) bool { return p.id == id }); i >= 0 {
		return m[i]
	}
	return nil
}

func (m model) inherited(p *modelPolicy) []string {
	entries := slices.Clone(p.entries)
	for _, parent := range p.parents {
		entries = append(entries, m.inherited(m.find(parent))...)
	}
	return entries
}

// allowed returns a policy's accesses. "deny a" takes away only the private part of what "read a" grants.
func (m model) allowed(p *modelPolicy) (accesses []string) {
	if p == nil {
		return nil
	}
	entries := m.inherited(p)
	for _, entry := range entries {
		switch kind, name, _ := strings.Cut(entry, " "); {
		case kind == "read" && !slices.Contains(entries, "deny "+name):
			accesses = append(accesses, entry, entry+"/private")
		case kind != "deny":
			accesses = append(accesses, entry)
		}
	}
	return accesses
}

// gains returns each gain as "FILE:POLICY ACCESS".
func (m model) gains(base model) map[string]bool {
	gains := map[string]bool{}
	for _, p := range m {
		before := base.allowed(base.find(p.id))
		for _, access := range m.allowed(p) {
			if !slices.Contains(before, access) {
				gains[p.file+":"+p.name+" "+access] = true
			}
		}
	}
	return gains
}

func (m model) text(p *modelPolicy) string {
	list := func(kind, format string) (items []string) {
		for _, entry := range p.entries {
			if name, ok := strings.CutPrefix(entry, kind+" "); ok {
				items = append(items, fmt.Sprintf(format, name))
			}
		}
		return items
	}
	var parents []string
	for _, id := range p.parents {
		parent := m.find(id)
		relative, _ := filepath.Rel(path.Dir(p.file), parent.file)
		if parents = append(parents, fmt.Sprintf(`"./%s:%s"`, relative, parent.name)); parent.file == p.file {
			parents[len(parents)-1] = `"` + parent.name + `"`
		}
	}
	var text strings.Builder
	// The comments make the policy unlike every other, so that its identity is not in doubt.
	for line := range 12 {
		fmt.Fprintf(&text, "# Line %d of policy %d.\n", line, p.id)
	}
	fmt.Fprintf(&text, "extends = [%s]\ncapabilities = [\"read_only\", \"environment_access\"]\npaths {\nread = [%s]\ndeny = [%s]\n}\nenv { pass = [%s] }\n",
		strings.Join(parents, ", "), strings.Join(list("read", `"./%s"`), ", "), strings.Join(list("deny", `"./%s/private"`), ", "), strings.Join(list("pass", `"V%s"`), ", "))
	if hosts := list("host", `"%s.example.com"`); hosts != nil {
		fmt.Fprintf(&text, "egress \"e%d\" { hosts = [%s] }\n", p.id, strings.Join(hosts, ", "))
	}
	return `policy "` + p.name + "\" {\n" + text.String() + p.waivers + "}\n"
}

func (m model) write(r repo) {
	lab.Check(r, os.RemoveAll("policies"))
	files := map[string]string{}
	for _, p := range m {
		files[p.file] += m.text(p)
	}
	for file, text := range files {
		r.put(file, text)
	}
}

type modeller struct {
	*rand.Rand
	last int
}

func (g *modeller) fresh() int { g.last++; return g.last }

func (g *modeller) file() string { return fmt.Sprintf("policies/d%d/f%d.sbx", g.IntN(3), g.fresh()) }

func toggled[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return append(list, item)
}

func (g *modeller) edit(m model, p *modelPolicy) {
	if other := m[g.IntN(len(m))]; g.IntN(4) == 0 && other.id < p.id {
		p.parents = toggled(p.parents, other.id)
		return
	}
	p.entries = toggled(p.entries, []string{"read", "read", "deny", "deny", "host", "pass"}[g.IntN(6)]+" "+modelNames[g.IntN(len(modelNames))])
}

func (g *modeller) add(m model) model {
	p := &modelPolicy{id: g.fresh(), file: g.file(), name: fmt.Sprint("p", g.fresh())}
	if len(m) > 0 && g.IntN(4) > 0 {
		p.parents = []int{m[g.IntN(min(len(m), 3))].id}
	}
	m = append(m, p)
	for range g.IntN(5) {
		g.edit(m, p)
	}
	return m
}

func (g *modeller) change(m model) model {
	p := m[g.IntN(len(m))]
	switch g.IntN(8) {
	case 0:
		p.name = fmt.Sprint("p", g.fresh())
	case 1:
		p.file = g.file()
	case 2:
		p.file = path.Join("policies/moved", path.Base(p.file))
	case 3:
		return g.add(m)
	case 4:
		// A policy that goes from a file while another there is renamed would leave the rename in doubt.
		if len(m) > 1 && !slices.ContainsFunc(m, func(o *modelPolicy) bool { return slices.Contains(o.parents, p.id) || o != p && o.file == p.file }) {
			return slices.DeleteFunc(m, func(o *modelPolicy) bool { return o == p })
		}
	case 5:
		g.edit(m, m[g.IntN(min(len(m), 3))])
	default:
		g.edit(m, p)
	}
	return m
}

// affected returns the policies that open findings name as gaining.
func affected(o *Outcome) (policies []string) {
	for _, f := range o.Shared {
		for _, gain := range f.Gains {
			if !f.Waived {
				policies = append(policies, gain.File+":"+gain.Name)
			}
		}
	}
	for _, result := range o.Results {
		if len(open(&Outcome{Results: []Result{result}}, "access-widened")) > 0 {
			policies = append(policies, result.File+":"+result.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(policies)))
}

func policiesOf(gains map[string]bool) (policies []string) {
	for gain := range gains {
		policies = append(policies, strings.Fields(gain)[0])
	}
	return slices.Compact(slices.Sorted(slices.Values(policies)))
}

var changes = flag.Int("changes", 60, "how many random changes TestRandomChanges makes")

// The gate fails exactly for the policies that gained, passes with the waivers that it prints, and
// fails again as soon as any policy gains more. Merged waivers accept nothing.
func TestRandomChanges(t *testing.T) {
	r, g := newRepo(t), &modeller{Rand: rand.New(rand.NewPCG(14, 0))}
	var base model
	var failed, enlarged int
	for step := range *changes {
		if step%10 == 0 {
			base = nil
			for range 6 {
				base = g.add(base)
			}
			base[3].file = base[0].file
			base.write(r)
			r.commit()
		}
		head := base.clone()
		for range 1 + g.IntN(4) {
			head = g.change(head)
		}
		head.write(r)
		gains, outcome := head.gains(base), r.lint("policies")
		if got, want := affected(outcome), policiesOf(gains); !slices.Equal(got, want) {
			t.Fatalf("step %d: the gate names %q, and the gains are %q", step, got, slices.Sorted(maps.Keys(gains)))
		}
		for _, f := range open(outcome, "access-widened") {
			// A gain of the policy itself may be reported at an entry of its parent.
			i := slices.IndexFunc(head, func(p *modelPolicy) bool { return p.name == f.Policy })
			head[i].waivers += strings.Replace(filledIn(f), "SEC-1", fmt.Sprint("SEC-", step), 1)
		}
		if len(gains) > 0 {
			failed++
			head.write(r)
			r.want(r.lint("policies"))
			wider := head.clone()
			g.edit(wider, wider[g.IntN(len(wider))])
			more := wider.gains(base)
			if maps.DeleteFunc(more, func(gain string, _ bool) bool { return gains[gain] }); len(more) > 0 {
				enlarged++
				wider.write(r)
				if got := affected(r.lint("policies")); slices.ContainsFunc(policiesOf(more), func(p string) bool { return !slices.Contains(got, p) }) {
					t.Fatalf("step %d: the waivers cover %v too; the gate names only %q", step, more, got)
				}
				head.write(r)
			}
		}
		r.commit()
		base = head
	}
	if t.Logf("%d changes, %d with gains, %d enlarged", *changes, failed, enlarged); failed < *changes/4 || enlarged < *changes/20 {
		t.Error("too few changes gain access")
	}
}
