package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

// large builds a policy of n entries of the given shapes. Each takes a number,
// which starts at first.
func large(b testing.TB, n, first int, shapes ...string) *policy.Policy {
	entries := []string{"can file_delete", "can network_write"}
	var programs, paths []string
	for i := range n {
		entry := fmt.Sprintf(shapes[i%len(shapes)], first+i)
		switch word, rest, _ := strings.Cut(entry, " "); word {
		case "programs":
			programs = append(programs, rest)
		case "url":
			paths = append(paths, rest)
		default:
			entries = append(entries, entry)
		}
	}
	if programs != nil {
		entries = append(entries, "programs "+strings.Join(programs, " "))
	}
	if paths != nil {
		entries = append(entries, "egress api.example.com methods=GET paths="+strings.Join(paths, ","))
	}
	return sketch(b, strings.Join(entries, " | "))
}

// BenchmarkCompare changes a few entries of a policy, and all of them.
func BenchmarkCompare(b *testing.B) {
	for _, shapes := range [][]string{
		{"mixed", "read ./src/m%d", "write ./out/m%d/", "execute ./bin/m%d", "deny ./src/m%d/key", "deny **/s%d", "protect ./out/m%d/**/*.lock",
			"egress h%d.example.com", "egress *.d%d.example.com methods=GET paths=/v1/**", "block b%d.example.com", "pass V%d_*"},
		{"grants", "write ./a/m%d/src"},
		{"globs", "read ./m%d", "deny **/*.e%d"},
		{"hosts", "egress h%d.example.com"},
		{"addresses", "egress 2001:db8:%x::/48", "block 2001:db9:%x::/48"},
		{"ports", "egress a.example.com tcp ports=%d"},
		{"urls", "url /v1/m%d/**"},
		{"endpoints", "egress api.example.com methods=GET paths=/v1/m%d"},
		{"programs", "programs p%d"},
	} {
		for _, n := range []int{1000, 10000} {
			for _, change := range []string{"few", "all"} {
				shift, shapes, name := 10, shapes[1:], shapes[0]
				if change == "all" {
					shift = n
				}
				b.Run(fmt.Sprintf("%s/%s/%d", name, change, n), func(b *testing.B) {
					older, newer := large(b, n, 1, shapes...), large(b, n, 1+shift, shapes...)
					b.ReportAllocs()
					for b.Loop() {
						if c := policy.Compare(older, newer, policy.AssumedLayout()); c.Undecided != nil || c.Verdict() != policy.Mixed {
							b.Fatal(c.Verdict(), c.Undecided)
						}
					}
				})
			}
		}
	}
}
