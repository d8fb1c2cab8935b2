package protocol

import "golang.org/x/sys/unix"

// DescriptorName says what a passed descriptor is for.
type DescriptorName uint8

// The names. All but the last two go with a [Launch]. The streams may also go with an [Order].
const (
	Stdin DescriptorName = iota
	Stdout
	Stderr
	// CgroupDir is the workload's cgroup v2 directory.
	CgroupDir
	// CgroupTasks is the tasks file of a cgroup v1 directory. There is one for each hierarchy.
	CgroupTasks
	// MemoryEvents and PidsEvents are the files in which the workload's cgroups count OOM kills and refused forks.
	MemoryEvents
	PidsEvents
	// BrokerLock is the file that all of a user's write brokers lock.
	BrokerLock
	// UndoStore and UndoRoot are the directories of an [undo.RecorderConfig].
	UndoStore
	UndoRoot
	// SurveySocket is where init asks what the host's git depends on.
	SurveySocket
	// ProxySocket is a socket that init opened for the egress proxy.
	ProxySocket
	// TerminalMaster is the other end of a command's terminal. It goes with Started.
	TerminalMaster
)

// Descriptor is a file descriptor and its purpose.
type Descriptor struct {
	Name DescriptorName
	FD   int
}

// Descriptors are the descriptors that travel with one message.
type Descriptors []Descriptor

// All returns the descriptors that have a name, in the order in which they were sent.
func (d Descriptors) All(name DescriptorName) (fds []int) {
	for _, each := range d {
		if each.Name == name {
			fds = append(fds, each.FD)
		}
	}
	return fds
}

// One returns the first descriptor that has a name, or -1.
func (d Descriptors) One(name DescriptorName) int {
	if fds := d.All(name); len(fds) > 0 {
		return fds[0]
	}
	return -1
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
