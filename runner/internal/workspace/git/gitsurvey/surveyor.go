// Package gitsurvey finds, on the host, the files that git's configuration leads to: included files, hook
// directories, the targets of linked hooks, and local remotes. It never runs git.
package gitsurvey

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/gitpath"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

// Surveyor answers one sandbox's requests.
type Surveyor struct {
	roots []string
	tree  *policy.Tree
	// worktrees and gitDirs are what the searches and the requests have turned up.
	worktrees, gitDirs map[string]bool
	// stamps describes each file that the last survey rests on.
	stamps stamps
	reader hostpath.DirReader
}

// New returns a surveyor of the roots.
func New(roots []string, tree *policy.Tree) *Surveyor {
	return &Surveyor{roots: roots, tree: tree, worktrees: map[string]bool{}, gitDirs: map[string]bool{}}
}

// Serve answers requests in the background, until the other end of the socket is closed. It returns that end.
func (s *Surveyor) Serve() (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	go func() {
		channel := protocol.Open(ends[0])
		defer channel.Close()
		for {
			request, _, err := protocol.Receive[protocol.SurveyRequest](channel)
			if err != nil || protocol.Send(channel, s.Survey(request)) != nil {
				return
			}
		}
	}()
	return os.NewFile(uintptr(ends[1]), "survey"), nil
}

// Survey answers a request.
func (s *Surveyor) Survey(request *protocol.SurveyRequest) *protocol.Survey {
	if !request.Walk && len(request.Worktrees) == 0 && s.stamps.hold() {
		return &protocol.Survey{Unchanged: true}
	}
	if request.Walk {
		for _, root := range s.roots {
			s.search(root, s.tree.At(root), gitpath.Place{}, request.Made)
		}
	}
	for _, dir := range request.Worktrees {
		s.worktrees[dir] = true
	}
	pass := newPass(s)
	pass.run(slices.Sorted(maps.Keys(s.worktrees)), slices.Sorted(maps.Keys(s.gitDirs)))
	s.stamps = pass.stamps
	return &pass.survey
}

// search looks for repositories in a directory and beneath it.
func (s *Surveyor) search(dir string, at policy.Cursor, place gitpath.Place, made []string) {
	var names, subdirs []string
	// An entry of unknown type is tried too, so this may be no directory.
	_ = s.reader.List(dir, func(name string, kind uint8) {
		if names = append(names, name); kind == unix.DT_DIR || kind == unix.DT_UNKNOWN {
			subdirs = append(subdirs, name)
		}
	})
	has := func(name string) bool { return slices.Contains(names, name) }
	if has(".git") && !slices.Contains(made, dir) {
		s.worktrees[dir] = true
	}
	if gitrules.HasGitShape(has) || place.Child("config").Kind == gitpath.Config && (has("config") || has("config.worktree") || has("hooks")) {
		s.gitDirs[dir] = true
	}
	for _, name := range subdirs {
		child, next := path.Join(dir, name), at.Child(name)
		if !gitrules.Unsearched(child) && (!next.Excepted() || strings.Contains(child+"/", "/.git/")) && next.Region().Backing == policy.BackedByHost {
			s.search(child, next, place.Child(name), made)
		}
	}
}

// stamps maps a path to what was there.
type stamps map[string]stamp

type stamp struct {
	// content says that the file was read or listed, so more than its type matters.
	content bool
	kind    uint32
	inode   uint64
	size    int64
	changed unix.Timespec
}

func stampOf(abs string, content bool) stamp {
	var stat unix.Stat_t
	if err := unix.Lstat(abs, &stat); errors.Is(err, unix.ENOENT) {
		return stamp{content: content}
	}
	s := stamp{content: content, kind: stat.Mode & unix.S_IFMT}
	if content || s.kind == unix.S_IFLNK {
		s.inode, s.size, s.changed = stat.Ino, stat.Size, stat.Ctim
	}
	return s
}

// take records a path, and returns the type of its file.
func (s stamps) take(abs string, content bool) uint32 {
	if old, ok := s[abs]; !ok || content && !old.content {
		s[abs] = stampOf(abs, content)
	}
	return s[abs].kind
}

func (s stamps) hold() bool {
	for abs, old := range s {
		if stampOf(abs, old.content) != old {
			return false
		}
	}
	return s != nil
}
