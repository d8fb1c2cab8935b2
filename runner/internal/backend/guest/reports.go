package guest

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// ReportsFD is the descriptor on which a guest that inherits one writes its reports.
const ReportsFD = 3

// maxReportBytes bounds what init reads from a guest, which shares a process with the workload.
const maxReportBytes = 16 << 10

// WriteReport sends a report to init. It ignores errors, because init treats a missing
// report as a failure.
func WriteReport(fd int, report protocol.Report) { _, _ = unix.Write(fd, protocol.Frame(&report)) }

// WriteStarted reports that the command is about to be executed.
func WriteStarted(fd int) { WriteReport(fd, protocol.Report{Started: &protocol.Started{}}) }

// Fail reports an error, and returns the guest's exit status.
func Fail(fd int, err error) int {
	WriteReport(fd, protocol.Report{Failed: protocol.FailureOf(err)})
	return 1
}

// MergeReports combines the complete reports that a guest wrote.
func MergeReports(frames []byte) (all protocol.Report) {
	for _, report := range protocol.Unframe[protocol.Report](frames) {
		all.Started, all.Failed, all.Ended = cmp.Or(report.Started, all.Started), cmp.Or(report.Failed, all.Failed), cmp.Or(report.Ended, all.Ended)
		if tries := report.Tries; tries != nil {
			all.Tries = cmp.Or(all.Tries, &protocol.NetworkTries{})
			all.Tries.Lookups = append(all.Tries.Lookups, tries.Lookups...)
			all.Tries.Unlisted, all.Tries.Address = all.Tries.Unlisted+tries.Unlisted, all.Tries.Address || tries.Address
		}
	}
	return all
}

// StartError returns the error of a guest that did not get as far as the command.
func StartError(reports protocol.Report, backend string) error {
	switch {
	case reports.Failed != nil:
		return reports.Failed
	case reports.Started == nil:
		return fmt.Errorf("sbxc's own binary did not start under %s", backend)
	}
	return nil
}

// Pipe carries a guest's reports. The guest inherits WriteEnd as [ReportsFD].
type Pipe struct{ readEnd, WriteEnd int }

// NewPipe opens a pipe.
func NewPipe() (Pipe, error) {
	var ends [2]int
	err := unix.Pipe2(ends[:], unix.O_CLOEXEC)
	return Pipe{ends[0], ends[1]}, os.NewSyscallError("pipe", err)
}

// Collect closes the pipe, and returns the reports once the guest has closed its end.
func (p Pipe) Collect() protocol.Report {
	unix.Close(p.WriteEnd)
	file := os.NewFile(uintptr(p.readEnd), "guest reports")
	defer file.Close()
	frames, _ := io.ReadAll(io.LimitReader(file, maxReportBytes))
	return MergeReports(frames)
}
