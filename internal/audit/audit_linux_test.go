package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// chain returns the lines of a log, with one record for each message.
func chain(messages ...string) (lines []string, head Link) {
	for _, message := range messages {
		var line []byte
		line, head = appendLine(nil, head, &Record{Event: Denied, Message: message})
		lines = append(lines, string(line))
	}
	return lines, head
}

func appendTo(name string, records ...Record) error {
	l, err := openLog(name, false)
	if err != nil {
		return err
	}
	defer l.file.Close()
	return l.append(records...)
}

func verified(t *testing.T, name string) (records []Record) {
	t.Helper()
	data, err := os.ReadFile(name)
	lab.Check(t, err)
	if _, torn, err := Verify(bytes.NewReader(data)); err != nil || torn {
		t.Fatalf("torn %v, %v:\n%s", torn, err, data)
	}
	for line := range bytes.Lines(data) {
		r, err := decode(line)
		lab.Check(t, err)
		records = append(records, r)
	}
	return records
}

// fill sets every field, so that one which the encoder forgets is noticed.
func fill(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1e9, 5).UTC()))
	case v.Type() == reflect.TypeFor[Labels]():
		v.Set(reflect.ValueOf(Labels{"ci/job": "é \"\n\x1b[2J", "empty": ""}))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("é \"\\\n\x1b[2J\u202e\U000e0001 ", v.Addr().Pointer()))
	default:
		v.SetInt(int64(v.Addr().Pointer()))
	}
}

func TestARecordIsReadAsItWasWritten(t *testing.T) {
	var want Record
	fill(reflect.ValueOf(&want).Elem())
	line, _ := appendLine(nil, Link{}, &want)
	if got, err := decode(line); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: %s", err, line)
	}
	var shown strings.Builder
	lab.Check(t, Show(&shown, bytes.NewReader(line), Filter{}, false))
	for _, text := range []string{string(line), shown.String()} {
		if strings.Count(text, "\n") != 1 || strings.ContainsAny(text, "\x1b\u202e") {
			t.Errorf("%q can control a terminal", text)
		}
	}
}

func TestVerifyFindsEveryChangedByte(t *testing.T) {
	lines, head := chain("a", "b", "c")
	log := []byte(strings.Join(lines, ""))
	for i := range log {
		log[i] ^= 1
		if _, _, err := Verify(bytes.NewReader(log), head); !errors.As(err, new(*Damage)) {
			t.Fatalf("byte %d: %v", i, err)
		}
		log[i] ^= 1
	}
}

func TestVerifyNamesTheDamage(t *testing.T) {
	l, head := chain("a", "b", "c")
	forged, _ := chain("a", "B", "c")
	for want, lines := range map[string][]string{
		"<nil>":                                l,
		"line 1 has record 2 where 1":          l[1:],
		"line 2 has record 3 where 2":          {l[0], l[2], l[1]},
		"line 3 has record 2 where 3":          {l[0], l[1], l[1], l[2]},
		"line 3 does not follow":               {l[0], forged[1], l[2]},
		"line 2 is not an audit record":        {l[0], "\n", l[1], l[2]},
		"line 4 is not an audit record":        {l[0], l[1], l[2], strings.Repeat("x", 2*maxLineSize)},
		"line 3 is not the record that was an": forged,
		"the log ends at record 2":             l[:2],
	} {
		if _, _, err := Verify(strings.NewReader(strings.Join(lines, "")), head); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if parsed, err := ParseLink(head.String()); err != nil || parsed != head {
		t.Errorf("%v, %v", parsed, err)
	} else if _, err := ParseLink("3:abcd"); err == nil {
		t.Error("a short hash passed")
	}
}

func TestAWriteTruncatedAnywhereIsRepaired(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	lines, _ := chain("a", "b")
	whole := strings.Join(lines, "")
	for size := range len(whole) {
		// A machine that loses power may leave zeros.
		cut := whole[:size] + strings.Repeat("\x00", size%7/6*9)
		if _, _, err := Verify(strings.NewReader(cut)); err != nil {
			t.Fatalf("%q: %v", cut, err)
		}
		lab.Check(t, os.WriteFile(name, []byte(cut), 0o600))
		lab.Check(t, appendTo(name, Record{Event: Started}))
		var want []Event
		for line := range strings.Lines(cut) {
			if strings.HasSuffix(strings.TrimSuffix(line, "\n"), `"}`) {
				want = append(want, Denied)
			} else {
				want = append(want, Repaired)
			}
		}
		if got := verified(t, name); !slices.EqualFunc(got, append(want, Started), func(r Record, e Event) bool { return r.Event == e }) {
			t.Fatalf("%q became %+v", cut, got)
		}
	}
}

func TestConcurrentWritersLoseNoRecord(t *testing.T) {
	name := filepath.Join(t.TempDir(), "new/log")
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for range 50 {
				if err := appendTo(name, Record{Event: Denied, Message: strings.Repeat("\x01", w*300)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if writers.Wait(); len(verified(t, name)) != 400 {
		t.Error("records were lost")
	}
}

func TestAppendingReadsOnlyTheEnd(t *testing.T) {
	lines, _ := chain("a")
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	lab.Check(t, err)
	defer file.Close()
	// Reading through this hole of a terabyte would take many minutes.
	_, err = file.WriteAt([]byte("\n"+lines[0]), 1<<40)
	lab.Check(t, err)
	lab.Check(t, appendTo(file.Name(), Record{Event: Started}))
	if head, _, err := Verify(io.NewSectionReader(file, 1<<40+1, maxLineSize)); err != nil || head.Seq != 2 {
		t.Errorf("%v, %v", head, err)
	}
}

func storedBundle(t testing.TB) *bundle.Bundle {
	b, err := compile.Compile(&policy.Policy{Name: "test", Isolation: policy.Process})
	lab.Check(t, err)
	dir := filepath.Join(t.TempDir(), "b")
	lab.Check(t, b.Write(dir))
	b, err = bundle.Read(dir)
	lab.Check(t, err)
	return b
}

// emitting returns a launcher that only emits these events.
func emitting(events ...runner.Event) Launcher {
	return func(_ context.Context, _ *bundle.Bundle, options runner.Options) (*runner.Result, error) {
		for _, e := range events {
			options.Notify(e)
		}
		return &runner.Result{Cause: runner.Exited}, nil
	}
}

func TestAFloodOfPathsHidesNoHostAndNoApproval(t *testing.T) {
	var events []runner.Event
	add := func(kind runner.EventKind, format string, args ...any) {
		access, err := policy.ParseAccess(fmt.Sprintf(format, args...))
		lab.Check(t, err)
		events = append(events, runner.Event{Kind: kind, Access: access})
	}
	for i := range 5000 {
		add(runner.Allowed, "GET https://a.example.com/%d", i)
	}
	add(runner.Allowed, "POST https://b.example.com/loot")
	for i := range 5000 {
		add(runner.Allowed, "connect n%d.example.com:443", i)
	}
	add(runner.Approved, "POST https://a.example.com/deploy")
	add(runner.Declined, "POST https://a.example.com/deploy")
	c := Config{File: filepath.Join(t.TempDir(), "log")}
	_, err := c.Run(t.Context(), storedBundle(t), runner.Options{Args: []string{"true"}}, emitting(events...))
	lab.Check(t, err)
	records, total, listed := verified(t, c.File), 0, map[string]bool{}
	for _, r := range records[1 : len(records)-1] {
		total += max(r.Count, 1)
		listed[string(r.Event)+" "+r.Access] = true
	}
	if total != len(events) || len(records) > 410 || !listed["allowed connect b.example.com:443"] ||
		!listed["approved POST https://a.example.com/deploy"] || !listed["declined POST https://a.example.com/deploy"] {
		t.Errorf("%d records summarise %d events: %v", len(records), total, listed)
	}
}

// BenchmarkRun measures the time that the log adds to a run.
func BenchmarkRun(b *testing.B) {
	c, stored := Config{File: filepath.Join(b.TempDir(), "log")}, storedBundle(b)
	for b.Loop() {
		_, err := c.Run(b.Context(), stored, runner.Options{Args: []string{"true"}}, emitting())
		lab.Check(b, err)
	}
}
