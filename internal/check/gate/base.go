package gate

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// block is a policy block in the ancestry of a member, or the member's own.
type block struct {
	// Parent has positions that are relative to the directory of the member's file.
	policy.Parent
	id policyID
	// text is that of the whole file.
	text []byte
	// foreign means that the file is vendored or lies in a submodule, so its waivers are not this repository's word.
	foreign bool
	// earlier is the same block in the ancestry that the member had in the base, if it has one there.
	earlier *block
}

// loadBases gives each member its earlier version. A member whose base cannot be read keeps none.
func (r *run) loadBases(members []*member) {
	var files sync.Map
	errs := make([]error, len(members))
	parallel.For(len(members), func(i int) { errs[i] = r.history.loadBase(members[i], &files) })
	for i, err := range errs {
		if err != nil && !members[i].env.defaults {
			r.fail(members[i].File, err)
		}
	}
}

// loadBase shares the files that it loads with the other members of one environment.
func (h *history) loadBase(m *member, files *sync.Map) error {
	name := m.path()
	file, _ := h.Relative(name)
	m.self, m.ancestors = h.blocksOf(m.Policy, m.file, file, sbxfile.Disk{})
	m.self.foreign = h.isForeign(file)
	for i := range m.ancestors {
		m.ancestors[i].foreign = h.isForeign(m.ancestors[i].id.file)
	}
	was := h.before(m.self.id)
	if was != m.self.id {
		name, m.renamedFrom = filepath.Join(h.Root(), was.file), new(h.ref(was))
	}
	load, _ := files.LoadOrStore(name, sync.OnceValues(func() (*lang.File, error) { return h.loadEarlier(name, m.env.before) }))
	earlier, err := load.(func() (*lang.File, error))()
	if err != nil {
		return err
	}
	m.Base = &lint.Base{}
	if i := slices.IndexFunc(earlier.Policies, func(p *policy.Policy) bool { return p.Name == was.name }); i >= 0 {
		m.Base.Policy = earlier.Policies[i]
		self, ancestors := h.blocksOf(m.Base.Policy, earlier, was.file, h.Revision)
		m.self.earlier = &self
		h.matchAncestors(m.ancestors, ancestors)
	}
	for i := range m.ancestors {
		h.dropSpentWaivers(&m.ancestors[i])
	}
	if h.dropSpentWaivers(&m.self); len(m.self.Waivers) != len(m.Policy.Waivers) {
		stripped := *m.Policy
		stripped.Waivers, m.Policy = m.self.Waivers, &stripped
	}
	return nil
}

// dropSpentWaivers removes the waivers of gains that are not this change's word: those in a foreign block, those that
// a copy has brought along, and those whose text the base has, although a variable may give them another match now.
func (h *history) dropSpentWaivers(b *block) {
	isGain := func(w policy.Waiver) bool { return w.Rule == waiving.AccessWidened }
	if !slices.ContainsFunc(b.Waivers, isGain) {
		return
	}
	spent := func(text string) bool { _, merged := h.merged.Load(text); return merged }
	if b.earlier != nil {
		earlier := h.outline(b.earlier.text).WaiversIn(b.earlier.Name)
		spent = func(text string) bool { return slices.Contains(earlier, text) }
	}
	outline := h.outline(b.text)
	b.Waivers = slices.DeleteFunc(slices.Clone(b.Waivers), func(w policy.Waiver) bool {
		return isGain(w) && (b.foreign || spent(outline.WaiverAt(w.Origin.Line)))
	})
}

// loadEarlier returns a file without policies if the base lacks it, or could not load it for want of a variable's value.
func (h *history) loadEarlier(name string, opts lang.Options) (*lang.File, error) {
	file, err := h.Load(name, opts)
	if err == nil {
		return file, nil
	}
	text, _ := h.ReadFile(name)
	if outline := sbxfile.OutlineOf(text); errors.Is(err, gitrev.ErrAbsent) || outline != nil && outline.LacksValue(opts) {
		return &lang.File{}, nil
	} else if text != nil {
		err = fmt.Errorf("%w; %s", err, repairAdvice)
	}
	return nil, err
}

// blocksOf returns a policy's own block, and those of its ancestors that are not presets. file is nil for a bundle.
func (h *history) blocksOf(p *policy.Policy, file *lang.File, name string, source lang.Source) (self block, ancestors []block) {
	self = block{Parent: policy.Parent{Name: p.Name, Declared: p.Origin.Position, Waivers: p.Waivers}, id: policyID{name, p.Name}}
	if file == nil || file.Sources == nil {
		return self, nil
	}
	self.text = file.Sources[p.Origin.File]
	dir := path.Dir(name)
	for _, parent := range p.Parents {
		if isPreset(parent) {
			continue
		}
		// Positions count from the directory's real path.
		if ancestors == nil {
			if resolved, err := source.EvalSymlinks(filepath.Join(h.Root(), dir)); err == nil {
				dir, _ = h.Relative(resolved)
			}
		}
		id := policyID{path.Join(dir, parent.Declared.File), parent.Name}
		ancestors = append(ancestors, block{Parent: parent, id: id, text: file.Sources[parent.Declared.File]})
	}
	return self, ancestors
}

func isPreset(parent policy.Parent) bool { return strings.Contains(parent.Name, "/") }

func (h *history) matchAncestors(now, before []block) {
	for i := range now {
		was := h.before(now[i].id)
		j := slices.IndexFunc(before, func(b block) bool { return b.id == was })
		if j < 0 && isVendored(was.file) {
			// A module at another ref lies in another directory.
			j = slices.IndexFunc(before, func(b block) bool { return isVendored(b.id.file) && b.Name == was.name })
		}
		if j >= 0 {
			now[i].earlier = &before[j]
		}
	}
}

func isVendored(file string) bool { return strings.Contains("/"+file, "/"+modlock.ModulesDir+"/") }

func (h *history) isForeign(file string) bool {
	for dir := path.Dir(file); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(h.Root(), dir, ".git")); err == nil {
			return true
		}
	}
	return isVendored(file)
}

// blockAt returns the block of a member that contains a position, or nil. With earlier, the position is one of the base.
func (m *member) blockAt(at policy.Position, earlier bool) (found *block) {
	line := 0
	consider := func(b *block) {
		version := b
		if earlier {
			version = b.earlier
		}
		if version != nil && version.Declared.File == at.File && line <= version.Declared.Line && version.Declared.Line <= at.Line {
			found, line = b, version.Declared.Line
		}
	}
	for i := range m.ancestors {
		consider(&m.ancestors[i])
	}
	consider(&m.self)
	return found
}

// newWaivers returns the waivers that the change adds to a block. A merged waiver has no effect.
func (b *block) newWaivers() []policy.Waiver {
	if b.earlier == nil {
		return b.Waivers
	}
	return added(b.earlier.Waivers, b.Waivers)
}

func added(before, now []policy.Waiver) []policy.Waiver {
	merged := map[[3]string]bool{}
	for _, w := range before {
		merged[[3]string{w.Rule, w.Match, w.Reason}] = true
	}
	return slices.DeleteFunc(slices.Clone(now), func(w policy.Waiver) bool { return merged[[3]string{w.Rule, w.Match, w.Reason}] })
}
