package audit

import (
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxStringSize bounds each string in a record, in bytes.
const maxStringSize = 1024

// appendMembers encodes a Record in a form that encoding/json can decode. It avoids that package,
// whose first use of a type would cost a launch more than all the rest of the logging.
func (r *Record) appendMembers(out []byte) []byte {
	m := members(append(r.Time.UTC().AppendFormat(append(out, `"time":"`...), time.RFC3339Nano), '"'))
	m = m.text("event", string(r.Event)).text("run", r.Run).text("policy", r.Policy).text("user", r.User).text("tenant", r.Tenant)
	m = m.text("hostname", r.Hostname).text("sbxc_version", r.Release).text("boundary", r.Boundary).text("mode", string(r.Mode)).text("session", r.Session)
	if len(r.Labels) > 0 {
		m = m.open("labels")
		for _, key := range r.Labels.keys() {
			m = m.key(key).quote(r.Labels[key])
		}
		m = m.close()
	}
	m = m.text("bundle", r.Bundle)
	if l := r.Launch; l != nil {
		m = m.open("launch").number("uid", int64(l.UID)).text("signer", l.Signer).text("workspace", l.Workspace).
			text("program", l.Program).number("arguments", int64(l.Arguments)).text("args_hash", l.ArgsHash).close()
	}
	if e := r.End; e != nil {
		m = m.open("end").number("exit", int64(e.Exit)).text("cause", e.Cause).text("quota", string(e.Quota)).text("stdin_hash", e.StdinHash)
		if u := e.Usage; u != nil {
			m = m.open("usage").number("wall_ns", int64(u.Wall)).number("user_ns", int64(u.User)).number("system_ns", int64(u.System)).
				number("peak_memory", u.PeakMemory).number("upload", u.Upload).number("download", u.Download).close()
		}
		m = m.close()
	}
	if m = m.text("access", r.Access).text("lookup", r.Lookup).text("message", r.Message).text("fix", r.Fix); r.Count > 0 {
		m = m.number("count", int64(r.Count))
	}
	return m
}

// members is a JSON object whose closing brace is not yet written.
type members []byte

func (m members) key(name string) members {
	if m[len(m)-1] != '{' {
		m = append(m, ',')
	}
	return append(append(append(m, '"'), name...), `":`...)
}

func (m members) open(name string) members { return append(m.key(name), '{') }

func (m members) close() members { return append(m, '}') }

func (m members) number(name string, value int64) members {
	return strconv.AppendInt(m.key(name), value, 10)
}

// text adds a string member, unless it is empty.
func (m members) text(name, value string) members {
	if value == "" {
		return m
	}
	return m.key(name).quote(value)
}

// quote escapes every character that could control a terminal.
func (m members) quote(value string) members {
	m = append(m, '"')
	for at, r := range value {
		switch {
		case at >= maxStringSize:
			return append(m, `…"`...)
		case r == '"' || r == '\\':
			m = append(m, '\\', byte(r))
		case unicode.IsGraphic(r):
			m = utf8.AppendRune(m, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				m = fmt.Appendf(m, `\u%04x`, unit)
			}
		}
	}
	return append(m, '"')
}
