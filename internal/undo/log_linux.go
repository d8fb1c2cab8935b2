package undo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
)

// A log starts with logMagic and one byte of logVersion. Each record that follows has a length, a body and
// the body's CRC-32.
const (
	logMagic   = "sbxc undo log\n"
	logVersion = 1
)

var errDamaged = errors.New("its log is damaged")

// op is the kind of a record. The values are part of the format.
type op uint8

const (
	// opHeader has the [Header] as JSON in text.
	opHeader op = iota + 1
	// opFound and opCreated add node id at the name text in directory other. number is 1 for a directory.
	opFound
	opCreated
	// opMoved moves a node to the name text in directory other.
	opMoved
	// opExchanged swaps the places of two nodes. number is the first one's inode.
	opExchanged
	opRemoved
	// opFailed cancels the record before it, which is one of the four above.
	opFailed
	// opSaved has the attributes that a file had before the run.
	opSaved
	// opKept has a [keeping] in number.
	opKept
	// opUntouched says that a file which was saved has not changed after all.
	opUntouched
	// opEnded has the time after which no change is the run's, in nanoseconds.
	opEnded
	// opSeen has the attributes with which the run left a file.
	opSeen
	opSealed
	// opOpened says that undo gives a directory's owner all access. number is the mode that it had.
	opOpened
	opClosed
	// opBegun comes before undo restores a file, and opRestored afterwards.
	opBegun
	opRestored
	// opConfirmed says that the change before it was made. Any record but opFailed implies that.
	opConfirmed
	// opShaped has the [gitShape] in which the run left a directory, in number.
	opShaped
	// opChanging cancels a file's opSeen, because the run changes it again.
	opChanging
	// opMixed says that someone else changed a file between two of the run's changes to it.
	opMixed
)

// changesNames reports whether a record is written ahead of a change that may yet fail.
func (o op) changesNames() bool { return o >= opCreated && o <= opRemoved }

// record is one entry of a log. Its op says what the other fields mean.
type record struct {
	op        op
	id, other nodeID
	number    int64
	text      string
	// attributes is set for opSaved and opSeen.
	attributes *attributes
}

func appendText(buffer []byte, text string) []byte {
	return append(binary.AppendVarint(buffer, int64(len(text))), text...)
}

func appendNumbers(buffer []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		buffer = binary.AppendVarint(buffer, number)
	}
	return buffer
}

func (r *record) appendTo(buffer []byte) []byte {
	start := len(buffer) + 4
	buffer = append(buffer, 0, 0, 0, 0, byte(r.op))
	buffer = appendText(appendNumbers(buffer, int64(r.id), int64(r.other), r.number), r.text)
	if a := r.attributes; a != nil {
		buffer = appendNumbers(buffer, int64(a.mode), int64(a.uid), int64(a.gid), a.size, a.mtime, int64(a.inode), int64(len(a.extended)))
		if len(a.extended) > 0 {
			for _, name := range slices.Sorted(maps.Keys(a.extended)) {
				buffer = appendText(appendText(buffer, name), a.extended[name])
			}
		}
	}
	binary.LittleEndian.PutUint32(buffer[start-4:], uint32(len(buffer)-start))
	return binary.LittleEndian.AppendUint32(buffer, crc32.ChecksumIEEE(buffer[start:]))
}

// decoder reads the fields of a record's body. After a failure it returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() int64 {
	number, size := binary.Varint(d.rest)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[size:]
	return number
}

func (d *decoder) text() string {
	size := d.number()
	if size < 0 || size > int64(len(d.rest)) {
		d.failed = true
		return ""
	}
	text := string(d.rest[:size])
	d.rest = d.rest[size:]
	return text
}

// readRecord decodes the first record in data. The size is zero if there is none, or if a crash cut it short.
func readRecord(data []byte) (r record, size int, err error) {
	if len(data) < 8 {
		return r, 0, nil
	}
	// A loss of power can leave zeros at the end of a file.
	length := int(binary.LittleEndian.Uint32(data))
	if length > len(data)-8 || length == 0 && len(bytes.TrimLeft(data, "\x00")) == 0 {
		return r, 0, nil
	}
	body := data[4 : 4+length]
	if length == 0 || crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(data[4+length:]) {
		return r, 0, errDamaged
	}
	d := decoder{rest: body[1:]}
	r = record{op: op(body[0]), id: nodeID(d.number()), other: nodeID(d.number()), number: d.number(), text: d.text()}
	if r.op == opSaved || r.op == opSeen {
		a := &attributes{mode: uint32(d.number()), uid: int(d.number()), gid: int(d.number()), size: d.number(), mtime: d.number(), inode: uint64(d.number())}
		for count := d.number(); count > 0 && !d.failed; count-- {
			if a.extended == nil {
				a.extended = map[string]string{}
			}
			name := d.text()
			a.extended[name] = d.text()
		}
		r.attributes = a
	}
	if d.failed {
		return r, 0, errDamaged
	}
	return r, length + 8, nil
}

// skipMagic returns the offset of the first record.
func skipMagic(data []byte) (int, error) {
	switch {
	case len(data) <= len(logMagic) || !bytes.HasPrefix(data, []byte(logMagic)):
		return 0, errDamaged
	case data[len(logMagic)] != logVersion:
		return 0, fmt.Errorf("its log has version %d, and this sbxc reads version %d", data[len(logMagic)], logVersion)
	}
	return len(logMagic) + 1, nil
}
