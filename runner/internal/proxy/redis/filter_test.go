package redis

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

func newFilter() *filter {
	return &filter{loggedIn: true, report: error.Error, replies: service.NewReplyQueue()}
}

// The server's own ACL categories are the reference for the lists.
func TestListsAgreeWithTheServer(t *testing.T) {
	lab.Check(t, netns.LoopbackUp())
	server := dblab.StartRedis(t)
	category := func(names ...string) (all []string) {
		for _, name := range names {
			all = append(all, strings.Fields(strings.ToUpper(server.Admin("ACL", "CAT", name)))...)
		}
		return all
	}
	for _, name := range category("admin", "scripting", "pubsub") {
		if effect := effects()[name]; effect == reads || effect == writes {
			t.Errorf("%s is allowed", name)
		}
	}
	for _, name := range category("write") {
		if effects()[name] == reads {
			t.Errorf("%s writes", name)
		}
	}
	dangerous := category("dangerous", "scripting")
	for _, name := range category("read", "write") {
		if effects()[name] == forbidden && !slices.Contains(dangerous, name) && !strings.HasSuffix(name, "|HELP") && name != "LOLWUT" {
			t.Errorf("the data command %s is refused", name)
		}
	}
	for _, name := range dangerous {
		if effects()[name] != forbidden && !slices.Contains([]string{"KEYS", "SORT", "SORT_RO"}, name) {
			t.Errorf("%s is dangerous", name)
		}
	}
}

func TestInlineCommands(t *testing.T) {
	for line, want := range map[string]string{
		" SET\tk  v ":             `["SET","k","v"]`,
		`a"b c" '' "\x41\n\"\xz"`: `["ab c","","A\n\"xz"]`,
		`'it\'s \n'`:              `["it's \\n"]`,
		`"open`:                   "null",
		`"a"b`:                    "null",
	} {
		var texts []string
		words, _ := splitInline([]byte(line))
		for _, word := range words {
			texts = append(texts, string(word))
		}
		got, err := json.Marshal(texts)
		if lab.Check(t, err); string(got) != want {
			t.Errorf("%s returned %s", line, got)
		}
	}
}

func TestPushesAndAttributesAreNotCountedAsReplies(t *testing.T) {
	f := newFilter()
	_ = f.copyRequests(strings.NewReader("GET a\nGET b\nAUTH x\nGET c\n"), io.Discard) // it ends with its input
	const before = ">1\r\n+push\r\n|1\r\n+a\r\n+b\r\n$3\r\n\r\n+\r\n*2\r\n|1\r\n+a\r\n+b\r\n:1\r\n%1\r\n_\r\n*-1\r\n"
	var got bytes.Buffer
	_ = f.copyReplies(strings.NewReader(before+"+PONG\r\n#t\r\n"), &got)
	if got.String() != before+"+OK\r\n#t\r\n" {
		t.Errorf("got %q", got.String())
	}
}

// commandsIn reads arrays of bulk strings strictly, and ignores a truncated last one.
func commandsIn(t *testing.T, wire string) (all [][]string) {
	size := func(kind string) int {
		line, rest, whole := strings.Cut(wire, "\r\n")
		n, err := strconv.Atoi(strings.TrimPrefix(line, kind))
		if wire == "" {
			return -1
		} else if !whole || err != nil || line != fmt.Sprint(kind, n) {
			t.Fatalf("the server would get %q", wire)
		}
		wire = rest
		return n
	}
	for {
		var words []string
		for count := size("*"); len(words) != count; {
			n := size("$")
			if n < 0 || len(wire) < n+2 {
				return all
			}
			words, wire = append(words, wire[:n]), wire[n+2:]
		}
		all = append(all, words)
	}
}

func FuzzRequests(f *testing.F) {
	f.Add("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*1\r\n$8\r\nFLUSHALL\r\n")
	f.Add("SET k \"a\\r\\nEVAL\"\nclient kill\nCLIENT ID\n*0\n")
	f.Add("HELLO 3 SETNAME n AUTH a b\nAUTH b\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9\r\nhalf")
	f.Fuzz(func(t *testing.T, input string) {
		input = input[:min(len(input), 2000)] // nothing drains the reply queue
		var whole, pieces bytes.Buffer
		_ = newFilter().copyRequests(strings.NewReader(input), &whole)
		_ = newFilter().copyRequests(iotest.OneByteReader(strings.NewReader(input)), &pieces)
		if whole.String() != pieces.String() {
			t.Errorf("%q, but in pieces %q", whole.String(), pieces.String())
		}
		for _, words := range commandsIn(t, whole.String()) {
			name := strings.ToUpper(words[0])
			if effects()[name] == bySubcommand {
				name += "|" + strings.ToUpper(words[1])
			}
			if effects()[name] == forbidden || name == "AUTH" || name == "HELLO" && len(words) > 4 {
				t.Errorf("the server would get %q", words)
			}
		}
	})
}

func FuzzReplies(f *testing.F) {
	f.Add("+OK\r\n*2\r\n$1\r\na\r\n%1\r\n,1\r\n=5\r\ntxt:a\r\n$-1\r\n")
	f.Add("|1\r\n+a\r\n+b\r\n>2147483647\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		var got bytes.Buffer
		_ = newFilter().copyReplies(strings.NewReader(input), &got)
		if bare := strings.NewReplacer("\r", ""); !strings.HasPrefix(bare.Replace(input), bare.Replace(got.String())) {
			t.Errorf("the client would get %q", got.String())
		}
	})
}

func TestRedis8Commands(t *testing.T) {
	forwarded := func(command string, readOnly bool) bool {
		f := newFilter()
		f.readOnly = readOnly
		var sent bytes.Buffer
		_ = f.copyRequests(strings.NewReader(command+"\n"), &sent) // it ends with its input
		return !strings.HasPrefix(sent.String(), failingRequest)
	}
	for command, want := range map[string]effect{
		"TS.NRANGE 1 k - +": reads, "TS.NREVRANGE 1 k - +": reads, "TS.READ k 0": reads, "TS.QUERYLABELS LABELS": reads,
		"JSON.NUMPOWBY k $ 2": writes, "json.debug memory k": reads, "JSON.DEBUG DEFRAG_INFO": forbidden,
		"SUNIONCARD 1 k": reads, "SDIFFCARD 1 k": reads, "LMOVEM a b LEFT LEFT": writes, "BLMOVEM a b LEFT LEFT 0": writes,
	} {
		if run, dry := forwarded(command, false), forwarded(command, true); run != (want != forbidden) || dry != (want == reads) {
			t.Errorf("%s: forwarded %t, and in a dry run %t", command, run, dry)
		}
	}
}
