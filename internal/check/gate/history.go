package gate

import (
	"bytes"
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
	// outlines caches the outline of each text, since many policies share a parent.
	outlines sync.Map
}

// readHistory looks at the whole repository, so that the answer does not depend on which policies are checked.
func readHistory(revision *gitrev.Revision, refs []string, boundaryRef string, env *environment) (*history, error) {
	before, err := revision.List(sbxfile.Skips)
	if err != nil {
		return nil, err
	}
	now, err := revision.ListWorkTree(sbxfile.Skips)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		file, _ := lang.SplitRef(ref)
		if name, inside := revision.Relative(file); inside {
			now = append(now, name)
		}
	}
	h := &history{Revision: revision}
	files := slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, now))))
	vanished, appeared := make([][]declaration, len(files)), make([][]declaration, len(files))
	parallel.For(len(files), func(i int) { vanished[i], appeared[i] = h.compareFile(files[i], env) })

	// The boundary was never checked as a policy, so no policy inherits its access.
	boundaryFile, _ := lang.SplitRef(boundaryRef)
	boundaryFile, _ = revision.Relative(boundaryFile)
	candidates := slices.DeleteFunc(slices.Concat(vanished...), func(d declaration) bool { return d.file == boundaryFile })
	h.earlier, h.gone = pairRenames(candidates, slices.Concat(appeared...))
	return h, nil
}

// compareFile returns the policies that only one version of a file has. If either cannot be read, it returns none.
func (h *history) compareFile(file string, env *environment) (vanished, appeared []declaration) {
	name := filepath.Join(h.Root(), file)
	if !strings.HasSuffix(file, lang.Extension) {
		name = filepath.Join(name, "manifest.json")
	}
	oldText, oldErr := h.ReadFile(name)
	newText, newErr := sbxfile.Disk{}.ReadFile(name)
	if oldErr == nil && newErr == nil && bytes.Equal(oldText, newText) {
		return nil, nil
	}
	older, oldOK := declarationsIn(file, oldText, oldErr, func() (*lang.File, error) { return h.Load(name, env.before) })
	newer, newOK := declarationsIn(file, newText, newErr, func() (*lang.File, error) { return lang.Load(name, env.now) })
	if !oldOK || !newOK {
		return nil, nil
	}
	return onlyIn(older, newer), onlyIn(newer, older)
}

// declarationsIn calls load only for a file that computes the names of policies.
func declarationsIn(file string, text []byte, readErr error, load func() (*lang.File, error)) (found []declaration, ok bool) {
	if readErr != nil {
		return nil, errors.Is(readErr, fs.ErrNotExist) || errors.Is(readErr, syscall.ENOTDIR)
	}
	if !strings.HasSuffix(file, lang.Extension) {
		var manifest struct{ Policy struct{ Name string } }
		err := json.Unmarshal(text, &manifest)
		return []declaration{{policyID{file, manifest.Policy.Name}, string(text)}}, err == nil
	}
	outline := sbxfile.OutlineOf(text)
	if outline == nil {
		return nil, false
	}
	for _, b := range outline.Policies {
		found = append(found, declaration{policyID{file, b.Name}, normalised(outline.Slice(b.Body))})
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
			found = append(found, declaration{policyID{file, p.Name}, normalised(outline.Declarations)})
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
func (h *history) deleted(args []string) (refs []PolicyRef) {
	var dirs []string
	for _, arg := range args {
		if dir, inside := h.Relative(arg); inside {
			dirs = append(dirs, dir)
		}
	}
	for _, id := range h.gone {
		if slices.ContainsFunc(dirs, func(dir string) bool { return isBeneath(id.file, dir) }) {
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
	return displayPath(name)
}

func (h *history) outline(text []byte) *sbxfile.Outline {
	outline, known := h.outlines.Load(string(text))
	if !known {
		outline, _ = h.outlines.LoadOrStore(string(text), sbxfile.OutlineOf(text))
	}
	return outline.(*sbxfile.Outline)
}
