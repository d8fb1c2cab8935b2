package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/filecalls"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/streams"
	"github.com/sbxc/sbxc/runner/internal/streams/redact"
)

// Files reads and changes a session's files, with exactly the rights of a command. A relative path starts at the
// workspace. An error about a file is an [*fs.PathError] that wraps the kernel's error number.
type Files struct {
	// ID and Notify are as in [Command]. No two calls that change files may have the same ID.
	ID     string
	Notify func(Event)

	commands *dispatcher
}

// FileInfo describes a file. It does not follow a symbolic link.
type FileInfo struct {
	Name    string
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	// Target is where a symbolic link points.
	Target string
}

// fileCall is one call's operation for errors, and the access that it needs.
type fileCall struct {
	op, name string
	verb     policy.Verb
}

// run starts a delegate, and makes the calls of a function through it.
func (f Files) run(ctx context.Context, call fileCall, use func(*filecalls.Client) error) error {
	events := newEventLog(f.Notify)
	err := cmp.Or(filecalls.CheckPath(call.name), context.Cause(ctx))
	if err == nil {
		_, err = streams.CheckUpload(ctx, f.commands.config.policy, []string{call.name}, nil)
	}
	if err == nil {
		err = f.delegate(ctx, call.op, events, use)
	}
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: call.op, Path: call.name, Err: f.explain(call, events, err)}
}

func (f Files) delegate(ctx context.Context, op string, events *eventLog, use func(*filecalls.Client) error) error {
	d := f.commands
	requests, childIn, err := streams.Pipe(1)
	if err != nil {
		return err
	}
	defer requests.Close()
	replies, childOut, err := streams.Pipe(0)
	if err != nil {
		childIn.Close()
		return err
	}
	defer replies.Close()
	h, err := d.register(events, f.ID, op)
	if err == nil {
		in, out := int(childIn.Fd()), int(childOut.Fd())
		d.init.Start(&protocol.Process{ID: h.id, Dir: d.plan.Layout.Workspace, Delegate: true, Undo: h.undo},
			protocol.Descriptors{{Name: protocol.Stdin, FD: in}, {Name: protocol.Stdout, FD: out}, {Name: protocol.Stderr, FD: in}})
	}
	if childIn.Close(); childOut.Close() != nil || err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { d.kill(h); requests.Close(); replies.Close() })()
	if err := <-h.started; err != nil {
		return err
	}
	err = use(filecalls.New(requests, replies))
	d.kill(h)
	<-h.done
	h.sealed.Wait()
	switch {
	case !errors.Is(err, filecalls.ErrLost):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case h.sessionEnd.cause != "":
		return endedError(h.sessionEnd)
	case h.ended.Quota != "":
		return fmt.Errorf("%s: %w", quotaReached(d.config.policy, h.ended.Quota).message, unix.ENOMEM)
	}
	return err
}

// explain adds the policy's reason to an error that the policy causes, and records the denial.
func (f Files) explain(call fileCall, events *eventLog, err error) error {
	errno, isErrno := errors.AsType[unix.Errno](err)
	if !isErrno || !slices.Contains([]unix.Errno{unix.EACCES, unix.EPERM, unix.EROFS, unix.ENOENT, unix.EBUSY, unix.EXDEV}, errno) {
		return err
	}
	// The write broker knows the real name, so its reason is the better one.
	var seen Result
	if events.fill(&seen); len(seen.Denials) > 0 {
		return fmt.Errorf("%w (%s)", err, seen.Denials[0].Reason)
	}
	plan := f.commands.plan
	access := policy.Access{Verb: call.verb, Path: plan.Layout.Abbreviate(path.Clean(inWorkspace(plan.Layout, call.name)))}
	decision := plan.Decider.Decide(access)
	if decision.Effect != policy.Deny || call.name == "" {
		return err
	}
	events.deny(access, decision.Reason)
	return fmt.Errorf("%w (%s)", err, decision.Reason)
}

// Read copies a regular file's content. That is output, so output.redact and quota.output apply to it.
func (f Files) Read(ctx context.Context, name string, to io.Writer) error {
	d := f.commands
	return f.run(ctx, fileCall{"read", name, policy.Read}, func(c *filecalls.Client) error {
		file, err := c.Open(name, unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		overQuota := func() { d.stopper.stop(quotaReached(d.config.policy, policy.QuotaOutput)) }
		return streams.Download(d.config.policy, &d.outputBytes, overQuota, to, file)
	})
}

// Write replaces a regular file's content. It creates the file with the given permissions, less the umask, and the directories
// above it. The content is input, so input.max_size and input.reject apply to it; the error then wraps [ErrInput].
func (f Files) Write(ctx context.Context, name string, content io.Reader, perm fs.FileMode) error {
	content, err := streams.CheckUpload(ctx, f.commands.config.policy, nil, content)
	if err != nil {
		return &fs.PathError{Op: "write", Path: name, Err: err}
	}
	return f.run(ctx, fileCall{"write", name, policy.Write}, func(c *filecalls.Client) error {
		create := func() (*filecalls.File, error) {
			return c.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, uint32(perm.Perm()))
		}
		file, err := create()
		if parent := filecalls.Parent(name); errors.Is(err, unix.ENOENT) && parent != "" {
			if _, err = c.MkdirAll(parent); err == nil {
				file, err = create()
			}
		}
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Close())
	})
}

// Stat describes a file.
func (f Files) Stat(ctx context.Context, name string) (info FileInfo, err error) {
	err = f.run(ctx, fileCall{"stat", name, policy.Read}, func(c *filecalls.Client) error {
		entry, err := c.Lstat(name)
		info = f.infoOf(entry)
		return err
	})
	return info, err
}

// List describes the files of a directory, in the order of their names. It refuses one with more than 100,000.
func (f Files) List(ctx context.Context, name string) (infos []FileInfo, err error) {
	err = f.run(ctx, fileCall{"list", name, policy.Read}, func(c *filecalls.Client) error {
		entries, err := c.ReadDir(name)
		for _, entry := range entries {
			infos = append(infos, f.infoOf(entry))
		}
		return err
	})
	return infos, err
}

// MakeDir creates a directory and those above it. It reports whether the directory is new.
func (f Files) MakeDir(ctx context.Context, name string) (created bool, err error) {
	err = f.run(ctx, fileCall{"mkdir", name, policy.Write}, func(c *filecalls.Client) (err error) {
		created, err = c.MkdirAll(name)
		return err
	})
	return created, err
}

// Remove removes a file, a link or an empty directory. With recursive it removes all beneath a directory too.
func (f Files) Remove(ctx context.Context, name string, recursive bool) error {
	return f.run(ctx, fileCall{"remove", name, policy.Delete}, func(c *filecalls.Client) error { return c.Remove(name, recursive) })
}

// Rename renames a file, and replaces any that has the new name.
func (f Files) Rename(ctx context.Context, from, to string) error {
	return f.run(ctx, fileCall{"rename", from, policy.Delete}, func(c *filecalls.Client) error {
		if _, err := streams.CheckUpload(ctx, f.commands.config.policy, []string{to}, nil); err != nil {
			return err
		} else if err := filecalls.CheckPath(to); err != nil {
			return err
		}
		return c.Rename(from, to)
	})
}

func (f Files) infoOf(e filecalls.Entry) FileInfo {
	info := FileInfo{Name: e.Name, Mode: fs.FileMode(e.Stat.Mode).Perm(), Size: e.Stat.Size, ModTime: time.Unix(e.Stat.Mtim.Unix()), Target: e.Target}
	switch e.Stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		info.Mode |= fs.ModeDir
	case unix.S_IFLNK:
		info.Mode |= fs.ModeSymlink
	default:
		info.Mode |= fs.ModeIrregular
	}
	if out := f.commands.config.policy.Output; out != nil && len(out.Redact) > 0 {
		info.Name, info.Target = redact.Text(info.Name), redact.Text(info.Target)
	}
	return info
}
