// Package mounts plans the mounts for targets that confine files by mounts alone, and
// records what mounts cannot express.
package mounts

import (
	"fmt"
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// Kind is the type of a mount.
type Kind uint8

// The kinds.
const (
	// Bind exposes the host's files at the same path.
	Bind Kind = iota
	// Scratch is empty and writable.
	Scratch
	// Blank is empty and read-only. It hides part of a bind mount above it.
	Blank
)

// Mount is one mount. A plan lists each mount after its parent.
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
	// Image is true if a container image replaces the system base.
	Image bool
	// Omits returns the reason why a grant of host files cannot be mounted, or "".
	Omits func(g policy.Grant, abs string) string
	// MaskGap is the reason why a deny or protect entry for one path is not always enforced.
	MaskGap string
	// LinkGap is the cause to report if the target follows a symbolic link at a granted
	// path. It is empty if the target does not.
	LinkGap string
	// BindsExecute and ScratchExecutes are true if such mounts cannot be noexec.
	BindsExecute, ScratchExecutes bool
}

// Plan is the file tree of an export.
type Plan struct {
	Mounts []Mount
	// Denied and Protected are the paths to mask and to make read-only, where they exist.
	Denied, Protected []string

	recorder *gaps.Recorder
	target   Target
	byPath   map[string]Mount
}

// Arrange plans the mounts, and records how they differ from the policy.
func Arrange(rec *gaps.Recorder, target Target) *Plan {
	p := &Plan{recorder: rec, target: target, byPath: map[string]Mount{}}
	tree := rec.Tree(p.grants())
	for _, region := range tree.Regions() {
		p.addMount(region)
	}
	for _, g := range rec.Policy.Grants() {
		if g.Backing == policy.BackedByState {
			rec.Loss(export.State, "state becomes scratch, and is discarded when the run ends", g.Origin, "keep "+string(g.Path))
		} else if _, bound := p.bindOver(rec.Layout.Resolve(g.Path)); !g.System && g.Backing == policy.BackedByHost && !bound && p.omits(g) == "" {
			p.recordLoss(g, "the image's own files are at that path")
		}
	}
	p.recordRights()
	p.recordGuards()
	return p
}

func (p *Plan) omits(g policy.Grant) string {
	abs := p.recorder.Layout.Resolve(g.Path)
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
		return "the export exposes none of the host's devices or processes"
	case p.target.Image && g.Origin.FromPreset() && !g.Path.InWorkspace():
		return "a missing path would stop the container from starting, so the image must provide a preset's toolchain and settings"
	}
	return ""
}

func (p *Plan) grants() []policy.Grant {
	return slices.DeleteFunc(p.recorder.Policy.Grants(), func(g policy.Grant) bool {
		why := p.omits(g)
		if why != "" {
			p.recordLoss(g, why)
		}
		return why != ""
	})
}

func (p *Plan) recordLoss(g policy.Grant, why string) {
	feature, verbs := export.Paths, []policy.Verb{policy.Write, policy.Read}
	if g.Rights.Has(policy.MayConnect) {
		feature, verbs = export.Sockets, []policy.Verb{policy.ConnectUnix}
	}
	for _, verb := range verbs {
		if a := (policy.Access{Verb: verb, Path: g.Path}); !p.recorder.Denies(a) {
			p.recorder.LossIfAllowed(feature, why, g.Origin, a)
			return
		}
	}
}

func (p *Plan) addMount(r *policy.Region) {
	m := Mount{Region: r}
	above, covered := p.bindOver(r.Path)
	switch {
	case r.Private() && r.Path == "/":
		p.recorder.Loss(export.Scratch, "the root directory cannot be mounted over", gaps.OriginOf(r), "write /"+gaps.Example)
		return
	case r.Private():
		m.Kind = Scratch
	case r.Backing == policy.BackedByHost && !gaps.FromPolicy(r) && (p.target.Image && !covered || policy.Within(r.Path, "/dev")):
		return
	case r.Backing == policy.BackedByHost && (gaps.FromPolicy(r) || !policy.Path(r.Path).IsGlob()):
		m.Kind = Bind
	case !covered || r.Backing == policy.BackedByHost:
		return
	case r.Backing == policy.BackedByNothing:
		m.Kind = Blank
	default:
		if p.recorder.Decider.Tree().At(r.Path).Guard() == nil || above.Writable() {
			p.recorder.GapIfDenied(export.System, gaps.HostFileVisible, gaps.OriginOf(above.Region), p.recorder.File(policy.Read, r.Path))
		}
		return
	}
	p.Mounts, p.byPath[r.Path] = append(p.Mounts, m), m
}

// At returns the mount that contains a path.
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

// ScratchSize divides quota.scratch, which is a total, equally among the scratch mounts.
// It returns 0 for no limit.
func (p *Plan) ScratchSize() int64 {
	const page = 4096
	limit := p.recorder.Policy.Quota(policy.QuotaScratch)
	count := int64(len(slices.DeleteFunc(slices.Clone(p.Mounts), func(m Mount) bool { return m.Kind != Scratch })))
	if limit.Unlimited || count == 0 {
		return 0
	}
	// The kernel rounds a size up to whole pages, and reads 0 as no limit.
	size := max(limit.Value/count/page*page, page)
	feature := export.Quota(policy.QuotaScratch)
	if size*count > limit.Value {
		p.recorder.Gap(feature, "each scratch directory has at least one page", limit.Origin, "pass quota.scratch = "+limit.Text)
	} else if count > 1 {
		why := fmt.Sprintf("each of the %d scratch directories gets an equal share", count)
		p.recorder.Loss(feature, why, limit.Origin, fmt.Sprintf("put all %s in one directory", limit.Text))
	}
	return size
}

// BaseVariables returns HOME, and TMPDIR if there is a scratch directory for it.
func (p *Plan) BaseVariables() []gaps.Variable {
	variables := []gaps.Variable{{Name: "HOME", Value: p.recorder.Layout.Home}}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		if m, ok := p.byPath[dir]; ok && m.Kind == Scratch {
			return append(variables, gaps.Variable{Name: "TMPDIR", Value: dir})
		}
	}
	return variables
}

// OnHost reports whether a path is a bind mount of the host's file, or is inside one.
func (p *Plan) OnHost(abs string) bool {
	_, bound := p.bindOver(abs)
	return bound
}
