package runner

import (
	"cmp"
	"sync"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// router chooses the log of each event: that of the command which caused it, or else the session's.
type router struct {
	session *eventLog
	// findPort asks init which command has a TCP port. It is set before the first command starts, and is nil in a run.
	findPort func(port uint16) protocol.ProcessID

	mu sync.Mutex
	// logs has each command of which some process is left. The log is nil once the command has its result.
	logs map[protocol.ProcessID]*eventLog
}

func newRouter(session *eventLog) *router {
	return &router{session: session, logs: map[protocol.ProcessID]*eventLog{}}
}

func (r *router) add(id protocol.ProcessID, log *eventLog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs[id] = log
}

// retire sends a command's later events to the session. gone says that it can cause none.
func (r *router) retire(id protocol.ProcessID, gone bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.logs[id]; gone || !known {
		delete(r.logs, id)
	} else {
		r.logs[id] = nil
	}
}

// count returns the number of commands of which some process is left.
func (r *router) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.logs)
}

// of returns the log for an event of a command. An id of zero is unknown, and means the only command, if there is one.
func (r *router) of(id protocol.ProcessID) *eventLog {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.logs[cmp.Or(id, r.only())], r.session)
}

// only returns the one command that has processes, or zero. The caller holds the lock.
func (r *router) only() protocol.ProcessID {
	if len(r.logs) == 1 {
		for id := range r.logs {
			return id
		}
	}
	return 0
}

// ownerOfPort returns the command that has made a connection from a port, or zero.
func (r *router) ownerOfPort(port uint16) protocol.ProcessID {
	r.mu.Lock()
	only, several := r.only(), len(r.logs) > 1
	r.mu.Unlock()
	if several {
		return r.findPort(port)
	}
	return only
}
