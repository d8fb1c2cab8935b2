package nats

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"errors"
	"io"

	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

func busRoute(t testing.TB) policy.Route {
	return netlab.Policy(t, `capabilities = ["queue_publish"]
		egress "bus" {
			hosts    = ["localhost"]
			protocol = "nats"
			subjects = ["a.*"]
		}`).Decider(policy.AssumedLayout()).Route(policy.Localhost, 4222)
}

func newFilter(route policy.Route) *filter {
	return &filter{
		decide: route.Publish, login: &service.Login{Password: "pw"}, replies: service.NewReplyQueue(),
		deny: func(string, policy.Decision) {}, report: error.Error,
	}
}

func FuzzRequests(f *testing.F) {
	f.Add("CONNECT {\"user\":\"root\",\"protocol\":1}\r\nPUB a.b a.c 2\r\nhi\r\nSUB > 1\r\nUNSUB 1\r\nPING\r\n")
	f.Add("hpub\ta.b 12 14\nNATS/1.0\r\n\r\nhi\r\nPUB b 0\r\n\r\nPUB a.b 9\r\nhalf")
	const subject = `a\.[^\x00-\x20.]+ `
	allowed := regexp.MustCompile(`^(?:PING|PONG|CONNECT \{.*,"auth_token":"pw"\}|(?:PUB (?:` + subject + `){1,2}|HPUB (?:` + subject + `){1,2}\d+ )(\d+))\r\n`)
	route := busRoute(f)
	f.Fuzz(func(t *testing.T, input string) {
		input = input[:min(len(input), 2000)] // nothing drains the reply queue
		var server bytes.Buffer
		_ = newFilter(route).copyRequests(strings.NewReader(input), &server) // it ends with its input
		for server.Len() > 0 {
			match := allowed.FindSubmatch(server.Bytes())
			if match == nil {
				t.Fatalf("the server would get %q", server.String())
			}
			server.Next(len(match[0]))
			if size, err := strconv.Atoi(string(match[1])); err == nil {
				server.Next(size + 2)
			}
		}
	})
}

func FuzzReplies(f *testing.F) {
	f.Add("INFO {\"server_id\":\"a\",\"connect_urls\":[\"b\"]}\r\n")
	f.Add("PING\r\n+OK\r\n-ERR 'Stale Connection'\r\nPONG\r\nMSG a 1 0\r\n\r\n")
	allowed := regexp.MustCompile(`^(?:(?:PING|PONG|\+OK|-ERR '.*')\r\n)*$`)
	route := busRoute(f)
	f.Fuzz(func(t *testing.T, input string) {
		var client bytes.Buffer
		if _ = newFilter(route).copyReplies(strings.NewReader(input), &client); !allowed.Match(client.Bytes()) {
			t.Errorf("the client would get %q", client.String())
		}
		if info, err := readInfo(strings.NewReader(input)); err == nil && bytes.Count(info.encode(), []byte("\n")) != 1 {
			t.Errorf("the INFO is %q", info.encode())
		}
	})
}

func BenchmarkPublish(b *testing.B) {
	messages := strings.NewReader(strings.Repeat("PUB a.b 5\r\nhello\r\n", b.N))
	f := newFilter(busRoute(b))
	b.ResetTimer()
	if err := f.copyRequests(messages, io.Discard); !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
}
