// Package audit keeps the record of runs: JSON Lines, in which each line contains the
// hash of the one before.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/policy"
)

// version is the format version of the records that this build writes.
const version = 1

// Event is what a record is about.
type Event string

// The events.
const (
	Started    Event = "started"
	Completed  Event = "completed"
	Failed     Event = "failed"
	Allowed    Event = "allowed"
	Denied     Event = "denied"
	Approved   Event = "approved"
	Declined   Event = "declined"
	SecretUsed Event = "secret"
	// Quarantined occurs only in logs that earlier releases wrote.
	Quarantined Event = "quarantined"
	// Repaired replaces an incomplete line whose writer was killed.
	Repaired Event = "repaired"
)

// Events lists every event.
func Events() []Event {
	return []Event{Started, Completed, Failed, Allowed, Denied, Approved, Declined, SecretUsed, Quarantined, Repaired}
}

// Record is one line of the log, without its position in the hash chain.
type Record struct {
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`
	// Run, Policy, User and Tenant are in every record of a run.
	Run    string `json:"run,omitempty"`
	Policy string `json:"policy,omitempty"`
	User   string `json:"user,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	Circumstances
	// Bundle is the bundle's digest. It is in a run's last record, and in the first if it was read from a directory.
	Bundle string `json:"bundle,omitempty"`

	Launch *Launch `json:"launch,omitempty"`
	End    *End    `json:"end,omitempty"`

	Access string `json:"access,omitempty"`
	// Lookup takes the place of Access for a name that was looked up without egress.
	Lookup  string `json:"lookup,omitempty"`
	Message string `json:"message,omitempty"`
	// Fix is the edit of the policy that would allow a refused change.
	Fix string `json:"fix,omitempty"`
	// Count is the number of further events that this record summarises.
	Count int `json:"count,omitempty"`
}

// Circumstances say where and how a run was made. They are in each of its records.
type Circumstances struct {
	Hostname string `json:"hostname,omitempty"`
	// Release is sbxc's own version.
	Release string `json:"sbxc_version,omitempty"`
	// Boundary is the argument of --boundary.
	Boundary string `json:"boundary,omitempty"`
	Mode     Mode   `json:"mode,omitempty"`
	Labels   Labels `json:"labels,omitempty"`
	// Session is the id of the session that the run is, or is a command of.
	Session string `json:"session,omitempty"`
}

// Mode is how a run differs from an ordinary one, which has none.
type Mode string

// The modes.
const (
	DryRun Mode = "dry-run"
	Review Mode = "review"
	Learn  Mode = "learn"
	// SessionMode is a session itself, and FileMode one of its file calls.
	SessionMode Mode = "session"
	FileMode    Mode = "file"
)

// Launch describes the requested command. Arguments may contain secrets, so only their hash is kept.
type Launch struct {
	UID       int    `json:"uid"`
	Signer    string `json:"signer,omitempty"`
	Workspace string `json:"workspace"`
	Program   string `json:"program"`
	Arguments int    `json:"arguments"`
	// ArgsHash covers the program and its arguments, each followed by a NUL byte.
	ArgsHash string `json:"args_hash"`
}

// End is how a run ended.
type End struct {
	Exit      int              `json:"exit"`
	Cause     string           `json:"cause"`
	Quota     policy.QuotaName `json:"quota,omitempty"`
	StdinHash string           `json:"stdin_hash,omitempty"`
	Usage     *Usage           `json:"usage,omitempty"`
}

// Usage is what a workload used.
type Usage struct {
	Wall       time.Duration `json:"wall_ns"`
	User       time.Duration `json:"user_ns"`
	System     time.Duration `json:"system_ns"`
	PeakMemory int64         `json:"peak_memory"`
	Upload     int64         `json:"upload"`
	Download   int64         `json:"download"`
}

// DefaultFile returns the log's path in the XDG state directory.
func DefaultFile(getenv func(string) string) (string, error) {
	dir, err := statedir.Find(getenv)
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "audit.jsonl"), nil
}

// Link is a record's position in the hash chain. The zero value comes before the first record.
type Link struct {
	Seq  uint64
	Hash [sha256.Size]byte
}

// String returns the form that [ParseLink] reads.
func (l Link) String() string { return fmt.Sprintf("%d:%x", l.Seq, l.Hash) }

// ParseLink reads SEQ:HASH.
func ParseLink(text string) (l Link, err error) {
	var hash []byte
	_, err = fmt.Sscanf(text, "%d:%x", &l.Seq, &hash)
	if copy(l.Hash[:], hash); err != nil || l.String() != text {
		return l, errors.New("write NUMBER:HASH, as sbxc audit verify prints it")
	}
	return l, nil
}

// Every line, of any version, starts and ends the same way, so that the chain can be followed
// without parsing JSON:
//
//	{"version":V,"seq":N,"prev":"HASH", ... ,"hash":"HASH"}
//
// The hash is that of the bytes before ,"hash".
const (
	lineStart  = `{"version":`
	headFormat = lineStart + `%d,"seq":%d,"prev":"%x",`
	hashStart  = `,"hash":"`
	tailSize   = len(hashStart) + 2*sha256.Size + len(`"}`)

	// maxLineSize is far more than the bounds on a record's strings allow.
	maxLineSize = 1 << 20
)

// appendLine adds the record that follows prev.
func appendLine(out []byte, prev Link, r *Record) ([]byte, Link) {
	start := len(out)
	out = fmt.Appendf(out, headFormat, version, prev.Seq+1, prev.Hash)
	out = r.appendMembers(out)
	link := Link{Seq: prev.Seq + 1, Hash: sha256.Sum256(out[start:])}
	return append(hex.AppendEncode(append(out, hashStart...), link.Hash[:]), "\"}\n"...), link
}

var (
	errNoRecord = errors.New("is not an audit record")
	errEdited   = errors.New("was edited: it does not match its hash")
)

// parseLine checks a line, without its newline, against its own hash.
func parseLine(line []byte) (prev, own Link, err error) {
	var claimed int
	var hash []byte
	body := line[:max(len(line)-tailSize, 0)]
	if _, err := fmt.Fscanf(bytes.NewReader(body), headFormat, &claimed, &own.Seq, &hash); err != nil || len(hash) != sha256.Size {
		return prev, own, errNoRecord
	}
	prev, own.Hash = Link{Seq: own.Seq - 1, Hash: [sha256.Size]byte(hash)}, sha256.Sum256(body)
	if string(line[len(body):]) != hashStart+hex.EncodeToString(own.Hash[:])+`"}` {
		return prev, own, errEdited
	}
	return prev, own, nil
}

// isTorn reports whether the bytes after the last newline could be a partial write, left
// by a killed writer or a power failure.
func isTorn(rest []byte) bool {
	rest = bytes.TrimRight(rest, "\x00")
	const start = lineStart + `1,"seq":`
	return bytes.HasPrefix(rest, []byte(start)) || bytes.HasPrefix([]byte(start), rest)
}

func decode(line []byte) (r Record, err error) {
	if json.Unmarshal(line, &r) != nil || r.Event == "" {
		return r, errNoRecord
	}
	return r, nil
}
