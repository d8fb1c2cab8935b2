package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/label"
	"github.com/sbxc/sbxc/runner"
)

// Config says where runs are recorded, and for which user.
type Config struct {
	// File is the log. Empty means [DefaultFile], and /dev/null keeps no record.
	File string
	// User is the user that the run is made for. The default is $USER.
	User string
	// Signer is who signed the bundle, if that was checked.
	Signer string
	// Sync waits until each record is on the disk.
	Sync bool
	// Circumstances get the machine's host name.
	Circumstances
}

// NewRunID returns a value for [runner.Options.ID].
func NewRunID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// Launcher runs a command to completion, as [runner.Run] does.
type Launcher func(context.Context, *bundle.Bundle, runner.Options) (*runner.Result, error)

// Run launches a command and records it. If the log cannot be written the run is
// refused, or stopped. If only the last record is lost, Run returns both a result and an error.
func (c Config) Run(ctx context.Context, b *bundle.Bundle, options runner.Options, launch Launcher) (*runner.Result, error) {
	if c.File == os.DevNull {
		return launch(ctx, b, options)
	}
	c.Labels = c.Labels.withPolicy(b.Manifest.Policy.Labels)
	r, err := c.open(b.Manifest.Policy.Name, &options)
	if err != nil {
		return nil, err
	}
	defer r.log.file.Close()
	started := r.record(Started)
	started.Launch = c.launch(&options)
	digest := sync.OnceValue(b.Digest)
	if sums, _ := b.Signed(); sums != nil {
		started.Bundle = digest()
	} else {
		// A bundle that was compiled in memory must be encoded to get its digest. The launch does not wait for that.
		go digest()
	}
	if err := r.write(started); err != nil {
		return nil, err
	}

	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	callerNotify := options.Notify
	options.ID = r.common.Run
	options.Deny = append(slices.Clip(options.Deny), r.log.file.Name())
	options.Notify = func(e runner.Event) {
		if r.notify(e); callerNotify != nil {
			callerNotify(e)
		}
	}
	result, err := launch(ctx, b, options)
	if result == nil {
		return nil, errors.Join(err, r.finish(digest(), nil, r.refusal(err)))
	}
	return result, errors.Join(err, r.finish(digest(), result.Denials, r.outcome(result)))
}

// withPolicy adds a policy's labels, except where the caller has the same key. A bundle may
// have been edited, so the limits apply again.
func (l Labels) withPolicy(labels map[string]string) Labels {
	all := Labels{}
	for _, key := range Labels(labels).keys() {
		if label.Check(key, labels[key]) == nil && len(all) < label.MaxCount {
			all[key] = labels[key]
		}
	}
	maps.Copy(all, l)
	return all
}

// Refuse records a run that was refused before it had a bundle. It returns the
// reason, joined with any failure to record it.
func (c Config) Refuse(ref string, options runner.Options, reason error) error {
	if c.File == os.DevNull {
		return reason
	}
	r, err := c.open(ref, &options)
	if err != nil {
		return errors.Join(reason, err)
	}
	defer r.log.file.Close()
	refused := r.refusal(reason)
	refused.Launch = c.launch(&options)
	return errors.Join(reason, r.write(refused))
}

func (c Config) open(policyName string, options *runner.Options) (r *recorder, err error) {
	if c.File == "" {
		if c.File, err = DefaultFile(os.Getenv); err != nil {
			return nil, err
		}
	}
	// A machine without a name leaves the key out.
	c.Hostname, _ = os.Hostname()
	r = &recorder{common: Record{
		Run: cmp.Or(options.ID, NewRunID()), Policy: policyName, User: cmp.Or(c.User, os.Getenv("USER")), Tenant: options.Tenant, Circumstances: c.Circumstances,
	}}
	if len(options.Args) > 0 {
		r.program = options.Args[0]
	}
	if r.log, err = openLog(c.File, c.Sync); err != nil {
		return nil, unwritable(c.File, err)
	}
	return r, nil
}

func unwritable(file string, err error) error {
	fix := "name a writable file with --audit, or set XDG_STATE_HOME"
	if errors.Is(err, errNoRecord) || errors.Is(err, errEdited) {
		fix = "check it with sbxc audit verify and move it aside, or name another with --audit"
	}
	return fmt.Errorf("cannot write the audit log %s: %w; %s", file, err, fix)
}

func (c Config) launch(options *runner.Options) *Launch {
	l := &Launch{UID: os.Geteuid(), Signer: c.Signer}
	// If the workspace cannot be found, the run is refused, and the last record says why.
	l.Workspace, _ = filepath.Abs(options.Workspace)
	if len(options.Args) > 0 {
		l.Program, l.Arguments = programName(options.Args[0]), len(options.Args)-1
	}
	l.ArgsHash = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(options.Args, "\x00")+"\x00")))
	return l
}

// programName returns the first argument. It truncates a variable assignment or a whole
// command line that was given there by mistake, because either may contain a secret.
func programName(first string) string {
	if at := strings.IndexAny(first, "= \t\n"); at >= 0 {
		if _, err := os.Stat(first); err != nil {
			return first[:at+1] + "…"
		}
	}
	return first
}

func (r *recorder) record(event Event) Record {
	record := r.common
	record.Time, record.Event = time.Now(), event
	return record
}

// NotStarted returns the result for a command that did not start.
func NotStarted(reason error) *runner.Result {
	failed, ok := errors.AsType[*runner.StartError](reason)
	if !ok {
		failed = &runner.StartError{Cause: runner.Refused}
	}
	return &runner.Result{Exit: failed.Exit(), Cause: failed.Cause, Message: reason.Error(), Denials: []runner.Denial{}, Warnings: []string{}}
}

func (r *recorder) refusal(reason error) Record {
	record := r.outcome(NotStarted(reason))
	record.End.Usage = nil
	return record
}

func (r *recorder) outcome(result *runner.Result) Record {
	record, used := r.record(Failed), result.Usage
	if result.Cause == runner.Exited || result.Cause == runner.Signalled {
		record.Event = Completed
	}
	record.Message = result.Message
	record.End = &End{Exit: result.Exit, Cause: string(result.Cause), Quota: result.Quota, Usage: &Usage{
		Wall: used.Wall, User: used.User, System: used.System, PeakMemory: used.PeakMemory, Upload: used.Upload, Download: used.Download,
	}}
	return record
}
