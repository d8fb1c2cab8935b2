package dns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbxc/sbxc/policy"
)

var prefix = netip.MustParsePrefix("241.0.0.0/16")

func TestAddressesMapBackToCanonicalNames(t *testing.T) {
	table := NewTable(prefix)
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go table.ServeStream(server)
		return client, nil
	}}
	for name, want := range map[string]policy.Host{"API.Example.com.": "api.example.com", "xn--caf-dma.example.": "xn--caf-dma.example"} {
		all, err := resolver.LookupNetIP(context.Background(), "ip", name)
		if err != nil || len(all) != 1 {
			t.Fatalf("%s: %v, %v", name, all, err)
		}
		if got, _ := table.Host(all[0].Unmap()); got != want {
			t.Errorf("%s maps back to %q", name, got)
		}
	}
	if records, err := resolver.LookupTXT(context.Background(), "data.example.com."); err == nil {
		t.Errorf("TXT returned %q", records)
	}
}

func TestEvictionBoundsTheTableAndKeepsNamesInUse(t *testing.T) {
	table := NewTable(prefix)
	kept := table.Address("kept.example")
	for i := range 100_000 {
		if table.Address(policy.Host(fmt.Sprint("n", i, ".example"))) == kept {
			t.Fatal("an address in use was assigned again")
		}
		if i%1000 == 0 {
			if host, _ := table.Host(kept); host != "kept.example" {
				t.Fatalf("after %d names it maps to %q", i, host)
			}
		}
	}
	if n := len(table.recent.hosts) + len(table.older.hosts); n > 2*generationSize {
		t.Errorf("%d names are kept", n)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03api\x07example\x00\x00\x01\x00\x01"))
	f.Add([]byte("\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	table := NewTable(prefix)
	f.Fuzz(func(t *testing.T, query []byte) {
		answer := table.Answer(query)
		if answer == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(answer); err != nil || !reply.Response || len(answer) > 512 {
			t.Fatalf("%d bytes, %v", len(answer), err)
		}
		for _, record := range reply.Answers {
			if addr := netip.AddrFrom4(record.Body.(*dnsmessage.AResource).A); !prefix.Contains(addr) && !addr.IsLoopback() {
				t.Fatalf("answered %s", addr)
			}
		}
	})
}
