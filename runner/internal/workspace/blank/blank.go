// Package blank makes the files of paths.blank read as empty, and keeps git from recording them so. It
// runs in the sandbox's init, and has three means:
//
//   - A file that git tracks is denied outright, so git fails to read it.
//   - Any other is listed in an ignore file of the run's own.
//   - If git adds one even so, because it is forced or a .gitignore file asks for it, the new index is refused.
package blank

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/gitdir"
)

// Files keeps track of a sandbox's blank files. It is a [broker.Observer].
type Files struct {
	root   *rootfs.Root
	guards *protocol.Guards
	// updates takes the requests to look at git's files again. The channel in a request, if any, gets the outcome.
	updates chan chan error
	// catchUp waits until the files that the host has created are blank.
	catchUp func(backlog int)

	mu sync.Mutex
	// paths has the version of the index in which each file was last found untracked.
	paths map[string]gitdir.Version

	// These belong to the goroutine that makes the updates.
	tracked func([]string)
	ignored []string
}

// New returns an empty set.
func New(root *rootfs.Root, guards *protocol.Guards) *Files {
	return &Files{root: root, guards: guards, updates: make(chan chan error, 1), paths: map[string]gitdir.Version{}}
}

// Add makes a path blank. It leaves git's files to another goroutine, because the workload can make them
// slow to read, and the watcher must not lag.
func (f *Files) Add(abs string) error {
	if err := f.root.Blank(abs); err != nil {
		return err
	}
	f.mu.Lock()
	f.paths[abs] = gitdir.Version{}
	f.mu.Unlock()
	select {
	case f.updates <- nil:
	default:
	}
	return nil
}

// Start deals with the files that exist at launch, and from then on with those that are added. tracked is
// called with the files that it denies outright.
func (f *Files) Start(catchUp func(backlog int), tracked func([]string), failed func(error)) error {
	f.catchUp, f.tracked = catchUp, tracked
	select {
	case <-f.updates:
		if err := f.update(); err != nil {
			return err
		}
	default:
	}
	go func() {
		var err error
		for done := range f.updates {
			if err == nil {
				if err = f.update(); err != nil {
					failed(err)
				}
			}
			if done != nil {
				done <- err
			}
		}
	}()
	return nil
}

// current returns the paths that are still blank. A file loses its place when its directory is renamed.
func (f *Files) current() map[string]gitdir.Version {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.paths, func(abs string, _ gitdir.Version) bool { return !f.root.IsBlank(abs) })
	return maps.Clone(f.paths)
}

// update denies the files that git tracks, and has it ignore the others.
func (f *Files) update() error {
	checked, byRepository := f.current(), map[gitdir.Repository][]string{}
	for abs := range checked {
		repo, ok := gitdir.Find(path.Dir(abs))
		if !ok {
			// The workload may yet run git init.
			repo.Top = f.guards.Layout.Workspace
		}
		byRepository[repo] = append(byRepository[repo], abs)
	}
	var denied, ignored []string
	for repo, paths := range byRepository {
		version := repo.IndexVersion()
		tracked := repo.Tracked(slices.DeleteFunc(slices.Clone(paths), func(abs string) bool { return checked[abs] == version }))
		denied = append(denied, tracked...)
		f.mu.Lock()
		for _, abs := range paths {
			if f.paths[abs] = version; policy.Within(abs, repo.Top) && !slices.Contains(tracked, abs) {
				ignored = append(ignored, strings.TrimPrefix(abs, strings.TrimSuffix(repo.Top, "/")))
			}
		}
		f.mu.Unlock()
	}
	slices.Sort(denied)
	for _, abs := range denied {
		if err := f.root.Mask(abs); err != nil && f.root.IsBlank(abs) {
			return fmt.Errorf("denying %s, which git tracks: %w", abs, err)
		}
	}
	if len(denied) > 0 {
		f.tracked(denied)
	}
	slices.Sort(ignored)
	if ignored = slices.Compact(ignored); slices.Equal(ignored, f.ignored) || f.guards.GitSettings == "" {
		return nil
	}
	f.ignored = ignored
	return f.writeSettings()
}

// writeSettings writes the file that the workload's git includes, and the ignore file that it names. That
// takes the place of the user's own, so it starts with a copy.
func (f *Files) writeSettings() error {
	dir := path.Dir(f.guards.GitSettings)
	list := append(gitdir.UserExcludes(f.guards.Layout.Home, f.guards.Layout.Workspace), '\n')
	for _, name := range f.ignored {
		list = append(append(list, patternEscaper.Replace(name)...), '\n')
	}
	err := errors.Join(
		f.root.WriteGenerated(dir+"/ignore", list),
		f.root.WriteGenerated(f.guards.GitSettings, []byte("[core]\n\texcludesFile = "+dir+"/ignore\n")),
	)
	if err != nil {
		return fmt.Errorf("listing the blank files for git to ignore: %w", err)
	}
	return nil
}

// patternEscaper turns a path into a pattern of gitignore(5), which cannot contain a line break.
var patternEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
