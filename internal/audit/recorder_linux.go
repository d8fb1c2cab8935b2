package audit

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// maxListed bounds the distinct accesses that a run lists for each kind of event. As many again are
// listed by their host alone, so that a flood of paths cannot hide a new host.
const maxListed = 200

// recorder writes the records of one run.
type recorder struct {
	log     *log
	common  Record
	program string
	stop    context.CancelCauseFunc
	writer  sync.WaitGroup
	// writeErr is the error of a failed background write.
	writeErr error

	mu      sync.Mutex
	queue   []Record
	writing bool
	// repeats counts what was not listed. The subject without an access counts the events past the bounds.
	repeats   map[subject]int
	subjects  []subject
	distinct  map[Event]int
	stdinHash string
}

type subject struct {
	event  Event
	access policy.Access
}

// notify queues the record for an event, because the runner must not wait for the disk.
func (r *recorder) notify(e runner.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.record(Event(e.Kind))
	record.Lookup, record.Message, record.Fix = string(e.Lookup), e.Message, e.Fix
	switch e.Kind {
	case runner.InputHashed:
		r.stdinHash = e.Message
		return
	case runner.Warning:
		if e.Unlisted == 0 {
			return
		}
		record.Event, record.Message, record.Count = Denied, "", e.Unlisted
	case runner.Allowed, runner.SecretUsed, runner.Approved, runner.Declined:
		access, list := r.tally(record.Event, e.Access)
		if !list {
			return
		} else if access != e.Access {
			e.Access, record.Message = access, ""
		}
	// The runner bounds these itself.
	case runner.Denied:
	default:
		return
	}
	record.Access = notation(e.Access)
	if r.queue = append(r.queue, record); !r.writing {
		r.writing = true
		r.writer.Go(r.drain)
	}
}

func notation(access policy.Access) string {
	if access.Verb == "" {
		return ""
	}
	return access.String()
}

// tally either counts an event, or returns the access under which to list it.
func (r *recorder) tally(event Event, access policy.Access) (_ policy.Access, list bool) {
	if r.repeats == nil {
		r.repeats, r.distinct = map[subject]int{}, map[Event]int{}
	}
	host := access
	if access.Verb == policy.Request || access.Verb == policy.Publish {
		host = policy.Access{Verb: policy.Connect, Host: access.Host, Port: access.Port}
	}
	for i, candidate := range []policy.Access{access, host} {
		s := subject{event, candidate}
		if _, seen := r.repeats[s]; seen {
			r.repeats[s]++
			return candidate, false
		} else if r.distinct[event] < (i+1)*maxListed {
			r.distinct[event]++
			r.repeats[s], r.subjects = 0, append(r.subjects, s)
			return candidate, true
		}
	}
	overflow := subject{event: event}
	if _, seen := r.repeats[overflow]; !seen {
		r.subjects = append(r.subjects, overflow)
	}
	r.repeats[overflow]++
	return access, false
}

// drain writes the queue. A failed write stops the run.
func (r *recorder) drain() {
	for {
		r.mu.Lock()
		batch := r.queue
		r.queue, r.writing = nil, len(batch) > 0
		r.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		if err := r.write(batch...); err != nil {
			r.stop(err)
			r.writeErr = err
		}
	}
}

// finish writes the counts and the last record, once no more events can come.
func (r *recorder) finish(bundle string, denials []runner.Denial, last Record) error {
	r.writer.Wait()
	var records []Record
	count := func(event Event, access policy.Access, lookup policy.Host, reason string, n int) {
		if n > 0 {
			record := r.record(event)
			record.Time, record.Access, record.Lookup, record.Message, record.Count = last.Time, notation(access), string(lookup), reason, n
			records = append(records, record)
		}
	}
	for _, s := range r.subjects {
		count(s.event, s.access, "", "", r.repeats[s])
	}
	for _, denial := range denials {
		count(Denied, denial.Access, denial.Lookup, denial.Reason, denial.Count-1)
	}
	last.Bundle, last.End.StdinHash = bundle, r.stdinHash
	return cmp.Or(r.write(append(records, last)...), r.writeErr)
}

func (r *recorder) write(records ...Record) error {
	for i := range records {
		record := &records[i]
		for _, text := range []*string{&record.Access, &record.Lookup, &record.Message, &record.Fix} {
			*text = r.redact(*text)
		}
	}
	if err := r.log.append(records...); err != nil {
		return unwritable(r.log.file.Name(), err)
	}
	return nil
}

// redact removes secrets from a string that may quote the workload or its caller.
func (r *recorder) redact(text string) string {
	if text == "" {
		return ""
	} else if r.program != "" {
		text = strings.ReplaceAll(text, r.program, programName(r.program))
	}
	return runner.Redact(text)
}
