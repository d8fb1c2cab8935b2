package initproc

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/initproc/commands"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/diskquota"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/initproc/stdiomount"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/approve"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/masks"
)

// session is init's side of a sandbox: what its processes share.
type session struct {
	launch *protocol.Launch
	rules  *landlock.Ruleset
	root   *rootfs.Root
	// guard is nil when no guard is inside a grant, and broker when none is inside a writable one.
	guard  *masks.Guard
	broker *broker.Broker
	// approvals is nil unless the broker enforces an approve entry.
	approvals *approve.Gate
	// disk is nil unless the broker enforces quota.disk or records the changes.
	disk *diskquota.Meter
	// undo is nil unless the broker records the changes, in the directories undoStore and undoRoot.
	undo                *undoObserver
	undoStore, undoRoot int
	// resolver is nil if the egress proxy answers DNS queries.
	resolver *netns.NullResolver
	// These may be -1.
	brokerLock, gitSurvey int
	// failed receives the errors after which the policy is no longer enforced.
	failed chan error
	// watched receives the outcome of the watcher.
	watched chan error
	// ioCounters is open on /proc/self/io, which includes the I/O of reaped children.
	ioCounters int
	// A run has streams, and a session that takes orders has commands.
	streams  *stdiomount.Streams
	commands backend.Commands
	tags     commands.Tags
}

// buildSession builds the namespaces' contents, and makes the file tree init's root. It needs
// the command's streams because they are files of the host's, and it may replace some. stdio is nil
// if the commands come later.
func buildSession(channel *protocol.Channel, launch *protocol.Launch, descriptors protocol.Descriptors, stdio *[3]int) (_ *session, err error) {
	s := &session{launch: launch, brokerLock: descriptors.One(protocol.BrokerLock), failed: make(chan error, 3), watched: make(chan error, 1)}
	s.gitSurvey = descriptors.One(protocol.SurveySocket)
	s.undoStore, s.undoRoot = descriptors.One(protocol.UndoStore), descriptors.One(protocol.UndoRoot)
	if err := s.setUpIdentity(); err != nil {
		return nil, &protocol.Failure{Stage: protocol.StageNamespaces, Message: err.Error()}
	}
	if err := allowLowPorts(launch.Network); err != nil {
		return nil, err
	}
	network := make(chan error, 1)
	go func() { network <- s.buildNetwork(channel) }()
	if s.rules, err = landlock.New(); err != nil {
		return nil, err
	}
	if err := s.allowStreams(stdio); err != nil {
		return nil, err
	}
	if s.root, err = rootfs.Build(&launch.Files, s.rules); err != nil {
		return nil, err
	}
	if s.tags, err = commands.NewTags(watchdog.Proc(s.root.Proc)); err != nil {
		return nil, err
	}
	if err := s.applyGuards(channel); err != nil {
		return nil, err
	}
	if err := <-network; err != nil {
		return nil, err
	}
	return s, awaitProceed(channel)
}

func awaitProceed(channel *protocol.Channel) error {
	order, _, err := protocol.Receive[protocol.Order](channel)
	if err == nil && !order.Proceed {
		return errors.New("the supervisor's first order was not to proceed")
	}
	return err
}

// setUpIdentity maps the ids and sets the host name. It also makes init undumpable, so that
// the workload, which has the same ids, cannot inspect it.
func (s *session) setUpIdentity() error {
	if err := writeIDMaps(&s.launch.Session); err != nil {
		return err
	}
	if err := confine.WithholdCoreDumps(); err != nil {
		return err
	}
	// Open it before PR_SET_DUMPABLE makes /proc/self/io root-owned. It is used only for hints.
	s.ioCounters, _ = unix.Open("/proc/self/io", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return os.NewSyscallError("sethostname", unix.Sethostname([]byte(protocol.Hostname)))
}

func writeIDMaps(s *protocol.Session) error {
	uid, gid := s.UID, s.GID
	if s.MapToRoot {
		uid, gid = 0, 0
	}
	for _, file := range []struct{ name, content string }{
		{"setgroups", "deny"},
		{"uid_map", fmt.Sprintf("%d %d 1", uid, s.UID)},
		{"gid_map", fmt.Sprintf("%d %d 1", gid, s.GID)},
	} {
		fd, err := unix.Open("/proc/self/"+file.name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(file.content))
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", file.name, err)
		}
	}
	return nil
}

// allowStreams lets the workload open its streams again, as /dev/stdout does.
func (s *session) allowStreams(stdio *[3]int) error {
	if stdio == nil {
		return nil
	}
	var err error
	if s.streams, err = stdiomount.Reopen(stdio); err != nil {
		return err
	}
	for _, fd := range stdio {
		if err := s.rules.AllowReopening(fd); err != nil {
			return err
		}
	}
	return nil
}

// ownerOf returns the command that a thread belongs to. It is zero if that is unknown, and in a run.
func (s *session) ownerOf(tid int) protocol.ProcessID {
	if s.launch.PerCommand == nil || tid == 0 {
		return 0
	}
	return s.tags.Of(tid)
}

// ownerOfPort is ownerOf for the socket of a type that has a local port.
func (s *session) ownerOfPort(socketType int, port uint16) protocol.ProcessID {
	if s.launch.PerCommand == nil {
		return 0
	}
	return s.ownerOf(watchdog.Proc(s.root.Proc).FindSocket(socketType, port))
}
