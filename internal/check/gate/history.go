package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// policyID names a policy by the path of its file or bundle from the top of the repository.
type policyID struct{ file, name string }

// history knows which policies of the base have been renamed, moved or deleted.
type history struct {
	*gitrev.Revision
	// earlier maps a renamed or moved policy to what it was.
	earlier map[policyID]policyID
	gone    []policyID
	// checked has the arguments, as paths from the top.
	checked []string
	// merged has the text of every waiver of a change that the base has.
	merged sync.Map
	// outlines caches the outline of each text, since many policies share a parent, and a renamed file often keeps its text.
	outlines sync.Map
}

// readHistory looks at the whole repository, so that the answer does not depend on which policies are checked.
func (r *run) readHistory() (*history, error) {
	revision := r.revision
	before, err := revision.List(sbxfile.Skips)
	if err != nil {
		return nil, err
	}
	now, err := revision.ListWorkTree(sbxfile.Skips)
	if err != nil {
		return nil, err
	}
	for _, ref := range r.refs {
		file, _ := lang.SplitRef(ref)
		if name, inside := revision.Relative(file); inside {
			now = append(now, name)
		}
	}
	h := &history{Revision: revision}
	files := slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, now))))
	vanished, appeared := make([][]declaration, len(files)), make([][]declaration, len(files))
	parallel.For(len(files), func(i int) { vanished[i], appeared[i] = h.compareFile(files[i], r.environments[0]) })

	// The boundary was never checked as a policy, so no policy inherits its access.
	boundaryFile, _ := lang.SplitRef(r.out.Boundary)
	boundaryFile, _ = revision.Relative(boundaryFile)
	candidates := slices.DeleteFunc(slices.Concat(vanished...), func(d declaration) bool { return d.file == boundaryFile })
	h.earlier, h.gone = pairRenames(candidates, slices.Concat(appeared...))
	h.separateArrivals(r.Paths, before)
	return h, nil
}

// separateArrivals makes a move across the edge of the checked directories a deletion or a new policy. What lay outside
// them may have changed unchecked. A directory that had no policy in the base may itself have been moved, so it has no edge.
func (h *history) separateArrivals(args, before []string) {
	var established []string
	for _, arg := range args {
		if name, inside := h.Relative(arg); inside {
			if h.checked = append(h.checked, name); slices.ContainsFunc(before, func(file string) bool { return isBeneath(file, name) }) {
				established = append(established, name)
			}
		}
	}
	// Where the arguments are files, a renamed one is named only by its new name.
	directories := slices.DeleteFunc(established, func(name string) bool { return strings.HasSuffix(name, lang.Extension) })
	for is, was := range h.earlier {
		if isBeneathAny(is.file, directories) && !isBeneathAny(was.file, h.checked) {
			delete(h.earlier, is)
		} else if isBeneathAny(was.file, directories) && !isBeneathAny(is.file, h.checked) {
			h.gone = append(h.gone, was)
		}
	}
	slices.SortStableFunc(h.gone, func(a, b policyID) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.name, b.name)) })
}

func isBeneathAny(file string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isBeneath(file, dir) })
}

// compareFile returns the policies that only one version of a file has. If either cannot be read, it returns none.
func (h *history) compareFile(file string, env *environment) (vanished, appeared []declaration) {
	name := filepath.Join(h.Root(), file)
	if !strings.HasSuffix(file, lang.Extension) {
		name = filepath.Join(name, "manifest.json")
	}
	oldText, oldErr := h.ReadFile(name)
	newText, newErr := sbxfile.Disk{}.ReadFile(name)
	if bytes.Contains(oldText, []byte(waiving.AccessWidened)) {
		for _, text := range h.outline(oldText).WaiversIn("") {
			h.merged.Store(text, true)
		}
	}
	if oldErr == nil && newErr == nil && bytes.Equal(oldText, newText) {
		return nil, nil
	}
	older, oldOK := h.declarationsIn(file, oldText, oldErr, func() (*lang.File, error) { return h.Load(name, env.before) })
	newer, newOK := h.declarationsIn(file, newText, newErr, func() (*lang.File, error) { return lang.Load(name, env.now) })
	if !oldOK || !newOK {
		return nil, nil
	}
	return onlyIn(older, newer), onlyIn(newer, older)
}

// declarationsIn calls load only for a file that computes the names of policies.
func (h *history) declarationsIn(file string, text []byte, readErr error, load func() (*lang.File, error)) (found []declaration, ok bool) {
	if readErr != nil {
		return nil, errors.Is(readErr, fs.ErrNotExist) || errors.Is(readErr, syscall.ENOTDIR)
	}
	if !strings.HasSuffix(file, lang.Extension) {
		var manifest struct{ Policy struct{ Name string } }
		err := json.Unmarshal(text, &manifest)
		return []declaration{{policyID{file, manifest.Policy.Name}, string(text), ""}}, err == nil
	}
	outline := h.outline(text)
	if outline == nil {
		return nil, false
	}
	for _, b := range outline.Policies {
		found = append(found, declaration{policyID{file, b.Name}, normalised(outline.WithoutWaivers(b.Body)), normalised(outline.Declarations)})
	}
	if !outline.Generates {
		return found, true
	}
	loaded, err := load()
	if err != nil {
		return nil, false
	}
	for _, p := range loaded.Policies {
		if _, written := outline.Policy(p.Name); !written {
			found = append(found, declaration{policyID{file, p.Name}, normalised(outline.Declarations), ""})
		}
	}
	return found, true
}

func onlyIn(these, those []declaration) []declaration {
	others := map[string]bool{}
	for _, d := range those {
		others[d.name] = true
	}
	return slices.DeleteFunc(slices.Clone(these), func(d declaration) bool { return others[d.name] })
}

// before returns a policy's identity in the base. The base may have no such policy.
func (h *history) before(id policyID) policyID {
	if was, renamed := h.earlier[id]; renamed {
		return was
	}
	return id
}

// deleted returns the deleted policies that the arguments would have named.
func (h *history) deleted() (refs []PolicyRef) {
	for _, id := range h.gone {
		if isBeneathAny(id.file, h.checked) {
			refs = append(refs, h.ref(id))
		}
	}
	return refs
}

func isBeneath(file, dir string) bool {
	return dir == "." || file == dir || strings.HasPrefix(file, dir+"/")
}

// ref names a policy by a path from the working directory.
func (h *history) ref(id policyID) PolicyRef { return PolicyRef{h.display(id.file), id.name} }

func (h *history) display(file string) string {
	name := path.Join(h.Root(), file)
	if dir, err := os.Getwd(); err == nil {
		if here, inside := h.Relative(dir); inside {
			if relative, err := filepath.Rel(here, file); err == nil {
				name = relative
			}
		}
	}
	return DisplayPath(name)
}

func (h *history) outline(text []byte) *sbxfile.Outline {
	outline, known := h.outlines.Load(string(text))
	if !known {
		outline, _ = h.outlines.LoadOrStore(string(text), sbxfile.OutlineOf(text))
	}
	return outline.(*sbxfile.Outline)
}
