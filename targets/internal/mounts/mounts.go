// Package mounts lays a policy's paths out for the targets that confine files by
// mounts alone, and accounts for what mounts cannot say.
package mounts

import (
	"fmt"
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// Kind is what a mount shows.
type Kind uint8

// The kinds.
const (
	// Bind shows the host's files of the same path.
	Bind Kind = iota
	// Scratch is empty and writable.
	Scratch
	// Blank is empty and read-only, and hides what a bind above it would show.
	Blank
)

// Mount is one mount. A plan lists each after the one that it lies in.
type Mount struct {
	*policy.Region
	Kind Kind
}

// Writable reports whether the mount may be changed.
func (m Mount) Writable() bool { return m.Rights.Has(policy.MayWrite) }

// Executable reports whether code may run from the mount.
func (m Mount) Executable() bool { return m.Rights.Has(policy.MayExecute) }

// Target describes what a target's mounts can do.
type Target struct {
	// Image says that an image stands for the system base.
	Image bool
	// Omits returns the reason why a grant of the host's files cannot be mounted, if
	// there is one.
	Omits func(g policy.Grant, abs string) string
	// Masks is the reason why a deny or a protect of one path does not always hold.
	Masks string
	// Follows says how a link at a granted path is followed. It is empty if none is.
	Follows string
	// BindsExecute and ScratchExecutes say that such mounts cannot be noexec.
	BindsExecute, ScratchExecutes bool
}

// Plan is the file tree of an export.
type Plan struct {
	Mounts []Mount
	// Denied and Protected are the paths to mask and to make read-only, where they exist.
	Denied, Protected []string

	ledger *ledger.Ledger
	target Target
	byPath map[string]Mount
}

// Arrange plans the mounts, and records how they differ from the policy.
func Arrange(l *ledger.Ledger, target Target) *Plan {
	p := &Plan{ledger: l, target: target, byPath: map[string]Mount{}}
	tree := policy.Arrange(l.Layout, p.grants(), l.Policy.Guards())
	for _, region := range tree.Regions() {
		p.place(region)
	}
	for _, g := range l.Policy.Grants() {
		if g.Backing == policy.BackedByState {
			l.Loss(export.State, "state becomes scratch, and is gone when the run ends", g.Origin, "keep "+string(g.Path))
		} else if _, bound := p.bindOver(l.Layout.Resolve(g.Path)); !g.System && g.Backing == policy.BackedByHost && !bound && p.omits(g) == "" {
			p.lose(g, "the image's own files stand there")
		}
	}
	p.accountRights()
	p.accountGuards()
	return p
}

func (p *Plan) omits(g policy.Grant) string {
	abs := p.ledger.Layout.Resolve(g.Path)
	if g.System || g.Backing != policy.BackedByHost {
		return ""
	}
	if p.target.Omits != nil {
		if why := p.target.Omits(g, abs); why != "" {
			return why
		}
	}
	switch {
	case abs == "/":
		return "the root directory cannot be mounted over"
	case policy.Within(abs, "/dev") || policy.Within(abs, "/proc"):
		return "the export passes on none of the host's devices and processes"
	case p.target.Image && g.Origin.FromPreset() && !g.Path.InWorkspace():
		return "a missing path would stop the container, so a preset's toolchain and settings are left to the image"
	}
	return ""
}

func (p *Plan) grants() []policy.Grant {
	return slices.DeleteFunc(p.ledger.Policy.Grants(), func(g policy.Grant) bool {
		why := p.omits(g)
		if why != "" {
			p.lose(g, why)
		}
		return why != ""
	})
}

func (p *Plan) lose(g policy.Grant, why string) {
	feature, verbs := export.Paths, []policy.Verb{policy.Write, policy.Read}
	if g.Rights.Has(policy.MayConnect) {
		feature, verbs = export.Sockets, []policy.Verb{policy.ConnectUnix}
	}
	for _, verb := range verbs {
		if a := (policy.Access{Verb: verb, Path: g.Path}); !p.ledger.Denies(a) {
			p.ledger.Refuses(feature, why, g.Origin, a)
			return
		}
	}
}

func (p *Plan) place(r *policy.Region) {
	m := Mount{Region: r}
	above, covered := p.bindOver(r.Path)
	switch {
	case r.Private() && r.Path == "/":
		p.ledger.Loss(export.Scratch, "the root directory cannot be mounted over", ledger.OriginOf(r), "write /"+ledger.Example)
		return
	case r.Private():
		m.Kind = Scratch
	case r.Backing == policy.BackedByHost && !ledger.Own(r) && (p.target.Image && !covered || policy.Within(r.Path, "/dev")):
		return
	case r.Backing == policy.BackedByHost && (ledger.Own(r) || !policy.Path(r.Path).IsGlob()):
		m.Kind = Bind
	case !covered || r.Backing == policy.BackedByHost:
		return
	case r.Backing == policy.BackedByNothing:
		m.Kind = Blank
	default:
		if p.ledger.Decider.Tree().At(r.Path).Guard() == nil || above.Writable() {
			p.ledger.Allows(export.System, "the host's own file shows where sbxc makes one up", ledger.OriginOf(above.Region), p.ledger.File(policy.Read, r.Path))
		}
		return
	}
	p.Mounts, p.byPath[r.Path] = append(p.Mounts, m), m
}

// At returns the mount that a path lies in.
func (p *Plan) At(abs string) (Mount, bool) {
	for ; abs != "/"; abs = path.Dir(abs) {
		if m, ok := p.byPath[abs]; ok {
			return m, true
		}
	}
	return Mount{}, false
}

func (p *Plan) bindOver(abs string) (Mount, bool) {
	m, ok := p.At(abs)
	return m, ok && m.Kind == Bind
}

// ScratchSize shares quota.scratch, which is one total, among the scratch mounts.
// It returns 0 for no limit.
func (p *Plan) ScratchSize() int64 {
	const page = 4096
	limit := p.ledger.Policy.Quota(policy.QuotaScratch)
	count := int64(len(slices.DeleteFunc(slices.Clone(p.Mounts), func(m Mount) bool { return m.Kind != Scratch })))
	if limit.Unlimited || count == 0 {
		return 0
	}
	// The kernel rounds a size up to whole pages, and reads 0 as no limit.
	size := max(limit.Value/count/page*page, page)
	feature := export.Quota(policy.QuotaScratch)
	if size*count > limit.Value {
		p.ledger.Gap(feature, "each scratch directory holds at least a page", limit.Origin, "pass quota.scratch = "+limit.Text)
	} else if count > 1 {
		why := fmt.Sprintf("each of the %d scratch directories gets an equal share", count)
		p.ledger.Loss(feature, why, limit.Origin, fmt.Sprintf("put all %s in one directory", limit.Text))
	}
	return size
}

// BaseVariables returns the variables that name places of the sandbox.
func (p *Plan) BaseVariables() []ledger.Variable {
	variables := []ledger.Variable{{Name: "HOME", Value: p.ledger.Layout.Home}}
	for _, directory := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		if m, ok := p.byPath[directory]; ok && m.Kind == Scratch {
			return append(variables, ledger.Variable{Name: "TMPDIR", Value: directory})
		}
	}
	return variables
}

// OnHost reports whether a path shows the host's file of that name.
func (p *Plan) OnHost(abs string) bool {
	_, bound := p.bindOver(abs)
	return bound
}
