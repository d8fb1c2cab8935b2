package inotify

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// watchTempDir makes a new directory the current one, and watches it.
func watchTempDir(t *testing.T, kinds Kind) (*Watcher, WatchID) {
	t.Helper()
	t.Chdir(t.TempDir())
	w := New(kinds)
	t.Cleanup(w.Close)
	id, err := w.Add(".")
	lab.Check(t, err)
	return w, id
}

func create(t *testing.T, name string) {
	t.Helper()
	lab.Check(t, os.WriteFile(name, nil, 0o600))
}

// queued returns the events that are in the queue.
func queued(t *testing.T, w *Watcher) (events []Event) {
	t.Helper()
	w.Finish()
	lab.Check(t, w.Run(func(e Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}

func TestEventsArriveInOrder(t *testing.T) {
	w, id := watchTempDir(t, Added|Removed)
	long := strings.Repeat("n", unix.NAME_MAX)
	create(t, "a\nb")
	lab.Check(t, os.Rename("a\nb", long))
	lab.Check(t, os.Mkdir("dir", 0o700))
	inner, err := w.Add("dir")
	lab.Check(t, err)
	lab.Check(t, os.Symlink(".", "dir/link"))
	lab.Check(t, os.Remove("dir/link"))
	lab.Check(t, os.Remove("dir"))
	got := queued(t, w)

	// The kernel ends a watch when the directory's last reference goes, so that event has no fixed place.
	ended := slices.Index(got, Event{Kind: Unwatched, Watch: inner})
	if ended < 0 {
		t.Fatalf("the deleted directory's watch did not end: %v", got)
	}
	want := []Event{
		{Added, id, "a\nb", false},
		{Removed, id, "a\nb", false},
		{Added, id, long, false},
		{Added, id, "dir", true},
		{Added, inner, "link", false},
		{Removed, inner, "link", false},
		{Removed, id, "dir", true},
	}
	if got = slices.Delete(got, ended, ended+1); !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestOnlyTheChosenKindsAreReported(t *testing.T) {
	w, id := watchTempDir(t, Added)
	create(t, "a")
	lab.Check(t, os.Rename("a", "b"))
	lab.Check(t, os.Remove("b"))
	if got, want := queued(t, w), []Event{{Added, id, "a", false}, {Added, id, "b", false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAdd(t *testing.T) {
	w, id := watchTempDir(t, Added)
	create(t, "file")
	lab.Check(t, os.Symlink(".", "link"))
	for name, want := range map[string]error{"missing": unix.ENOENT, "file": unix.ENOTDIR, "link": unix.ENOTDIR} {
		if _, err := w.Add(name); !errors.Is(err, want) || errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	if again, err := w.Add("link/."); err != nil || again != id {
		t.Errorf("another path to the directory: got watch %d and %v, want watch %d", again, err, id)
	}
}

func TestRunReturnsWithoutAWatch(t *testing.T) {
	w := New(Added)
	defer w.Close()
	lab.Check(t, w.Run(func(e Event) error { return errors.New("unexpected event " + e.Name) }))
	if w.open {
		t.Error("an inotify instance was created")
	}
}

func TestFinishHandlesEveryQueuedEvent(t *testing.T) {
	w, _ := watchTempDir(t, Added)
	// These take several reads.
	const files = 1000
	handled, resume, done := 0, make(chan struct{}), make(chan error, 1)
	go func() {
		done <- w.Run(func(Event) error {
			<-resume
			handled++
			return nil
		})
	}()
	for i := range files {
		create(t, strings.Repeat("n", 200)+strconv.Itoa(i))
	}
	w.Finish()
	close(resume)
	if err := <-done; err != nil || handled != files {
		t.Errorf("handled %d of %d events, and returned %v", handled, files, err)
	}
}

func TestAHandlerErrorEndsRun(t *testing.T) {
	w, _ := watchTempDir(t, Added)
	create(t, "a")
	create(t, "b")
	failure, calls := errors.New("failure"), 0
	if err := w.Run(func(Event) error { calls++; return failure }); !errors.Is(err, failure) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestOverflowIsReported(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	lab.Check(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	lab.Check(t, err)
	if limit > 1<<20 {
		t.Skipf("a queue of %d events takes too long to fill", limit)
	}
	w, _ := watchTempDir(t, Added|Removed)
	create(t, "a")
	// Each rename queues two events.
	for range limit/4 + 1 {
		lab.Check(t, errors.Join(unix.Rename("a", "b"), unix.Rename("b", "a")))
	}
	if got := queued(t, w); len(got) != limit+1 || got[limit].Kind != Overflow {
		t.Errorf("got %d events, want %d and an overflow", len(got), limit)
	}
}

func TestCloseWaitsForTheHandlerAndDiscardsTheRest(t *testing.T) {
	w, _ := watchTempDir(t, Added)
	lab.Check(t, os.Mkdir("a", 0o700))
	lab.Check(t, os.Mkdir("b", 0o700))
	var handled []string
	entered, done := make(chan struct{}, 2), make(chan error, 1)
	go func() {
		done <- w.Run(func(e Event) error {
			entered <- struct{}{}
			for !w.closing.Load() {
				time.Sleep(time.Millisecond)
			}
			// A handler that is under way can still add watches.
			_, err := w.Add(e.Name)
			handled = append(handled, e.Name)
			return err
		})
	}()
	<-entered
	if w.Close(); !slices.Equal(handled, []string{"a"}) {
		t.Errorf("handled %q", handled)
	}
	lab.Check(t, <-done)
	if _, err := w.Add("."); !errors.Is(err, ErrUnavailable) {
		t.Errorf("Add after Close returned %v", err)
	}
}

func TestCloseEndsAnIdleRunAndReleasesTheDescriptors(t *testing.T) {
	for range 10 {
		w, _ := watchTempDir(t, Added)
		done := make(chan error, 1)
		go func() { done <- w.Run(func(Event) error { return nil }) }()
		time.Sleep(time.Millisecond)
		w.Close()
		lab.Check(t, <-done)
	}
	lab.Await(t, "the inotify descriptors are closed", func() bool {
		var inotify, eventfd int
		fds, _ := filepath.Glob("/proc/self/fd/*")
		for _, fd := range fds {
			switch target, _ := os.Readlink(fd); target {
			case "anon_inode:inotify":
				inotify++
			case "anon_inode:[eventfd]":
				eventfd++
			}
		}
		// Go's network poller has an eventfd of its own.
		return inotify == 0 && eventfd <= 1
	})
}

// The test runs itself in a new user namespace, which has its own copy of each limit.
func TestALimitErrorNamesItsSysctl(t *testing.T) {
	const inNamespace = "SBXC_TEST_INOTIFY_LIMITS"
	if os.Getenv(inNamespace) == "" {
		cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inNamespace+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	w := New(Added)
	defer w.Close()
	for _, limit := range []string{"instances", "watches"} {
		dir, sysctl := t.TempDir(), "/proc/sys/user/max_inotify_"+limit
		lab.Check(t, os.WriteFile(sysctl, []byte("0"), 0))
		if _, err := w.Add(dir); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "fs.inotify.max_user_"+limit) {
			t.Errorf("with no %s left, Add returned %v", limit, err)
		}
		lab.Check(t, os.WriteFile(sysctl, []byte("100"), 0))
		_, err := w.Add(dir)
		lab.Check(t, err)
	}
}
