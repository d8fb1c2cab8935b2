package initproc

import (
	"cmp"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// role is the guest's one argument.
type role string

const (
	// asContained confines itself in a runtime's container, and becomes the command.
	asContained role = "contained"
	// asVisorInit is process 1 under gVisor, and asVisorChild becomes the command there.
	asVisorInit  role = "gvisor-init"
	asVisorChild role = "gvisor-child"
	asEngine     role = "wasm"
)

// reportsFD is where a guest writes its reports.
const reportsFD = 3

// Guest runs the guest, and returns its exit status.
func Guest(argument string) int {
	// What confines the guest holds for one thread, which then calls exec.
	runtime.LockOSThread()
	s := &sandbox{stdio: []int{0, 1, 2}, unified: -1}
	text, err := os.ReadFile(protocol.GuestLaunch)
	if err == nil {
		s.launch, err = protocol.Decode[protocol.Launch](text)
	}
	switch {
	case err != nil:
	case role(argument) == asContained:
		err = s.becomeContained()
	case role(argument) == asVisorChild:
		err = s.becomeVisorChild()
	case role(argument) == asVisorInit:
		return s.visorInit()
	case role(argument) == asEngine:
		return s.runModule()
	default:
		err = unix.EINVAL
	}
	tell(reportsFD, failed(err))
	return 1
}

// tell ignores errors: init takes a guest's silence for a failure.
func tell(fd int, report protocol.Report) { _, _ = unix.Write(fd, protocol.Frame(&report)) }

// heard merges the complete reports of a guest.
func heard(frames []byte) (all protocol.Report) {
	for _, report := range protocol.Reports(frames) {
		all.Started, all.Failed, all.Ended = cmp.Or(report.Started, all.Started), cmp.Or(report.Failed, all.Failed), cmp.Or(report.Ended, all.Ended)
	}
	return all
}

// drain reads a pipe of reports to its end, and closes it.
func drain(fd int) []byte {
	pipe := os.NewFile(uintptr(fd), "reports")
	defer pipe.Close()
	frames, _ := io.ReadAll(io.LimitReader(pipe, 16<<10))
	return frames
}

func (s *sandbox) guestCommand(as role) []string {
	return append(s.launch.Guest.Command[:len(s.launch.Guest.Command):len(s.launch.Guest.Command)], string(as))
}

// addGuestLaunch puts in the tree what the guest needs to know.
func (s *sandbox) addGuestLaunch() {
	l := s.launch
	if l.Guest == nil {
		return
	}
	text := protocol.Encode(&protocol.Launch{
		Guest: l.Guest, Files: protocol.Files{Programs: l.Files.Programs}, Dir: l.Dir, Args: l.Args, Env: l.Env, Terminal: l.Terminal,
		Seccomp: l.Seccomp, OpenFiles: l.OpenFiles, FileSize: l.FileSize, Cgroup: l.Cgroup, Watchdog: l.Watchdog,
	})
	l.Files.Mounts = append(l.Files.Mounts, protocol.Mount{
		Path: protocol.GuestLaunch, Backing: policy.BackedByRunner, Rights: policy.MayRead, File: true, Content: text, Closed: l.Guest.OCI(),
	})
}

// hearGuest takes the guest's word for how the workload ended, unless init ended it.
func (s *sandbox) hearGuest(ended *protocol.Ended) {
	if s.guestReports == nil || ended.Quota != "" || ended.Fault != "" {
		return
	}
	if told := heard(s.guestReports()).Ended; told != nil {
		ended.Status = told.Status
		if told.Quota == policy.QuotaMemory || told.Quota == policy.QuotaProcesses {
			ended.Quota = told.Quota
		}
	}
}
