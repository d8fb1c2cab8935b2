package resolve

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

var deviceLinks = map[string]string{
	"/dev/ptmx": "pts/ptmx", "/dev/fd": "/proc/self/fd",
	"/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
}

// generate creates a file or link of the system base, in place of the host's.
func (p *planner) generate(region *policy.Region) {
	uid, gid := os.Geteuid(), os.Getegid()
	if p.request.AsRoot {
		uid, gid = 0, 0
	}
	switch region.Path {
	case "/etc/passwd":
		home := strings.ReplaceAll(strings.ReplaceAll(p.Layout.Home, ":", "_"), "\n", "_")
		own := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", nameOf(region.Path, uid), uid, gid, home)
		p.AddFile(region.Path, accounts(own, uid, "root:x:0:0::/root:/bin/sh\n", "nobody:x:65534:65534::/nonexistent:/bin/false\n"))
	case "/etc/group":
		own := fmt.Sprintf("%s:x:%d:\n", nameOf(region.Path, gid), gid)
		p.AddFile(region.Path, accounts(own, gid, "root:x:0:\n", "nogroup:x:65534:\n"))
	case "/etc/hosts":
		p.AddFile(region.Path, []byte("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+protocol.Hostname+"\n"))
	case "/etc/resolv.conf":
		p.AddFile(region.Path, []byte("nameserver 127.0.0.53\noptions attempts:1\n"))
	case "/etc/nsswitch.conf":
		// The host's may name services that talk to daemons outside.
		p.AddFile(region.Path, []byte("passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"))
	}
	if target, ok := deviceLinks[region.Path]; ok {
		p.Files.Links = append(p.Files.Links, protocol.Link{Path: region.Path, Target: target})
	}
}

// accounts lists the caller, root, and the id that all other owners appear as.
func accounts(own string, id int, root, nobody string) []byte {
	if id != 0 {
		own += root
	}
	if id != 65534 {
		own += nobody
	}
	return []byte(own)
}

// nameOf finds the name of an id in the host's passwd or group file.
func nameOf(file string, id int) string {
	text, _ := os.ReadFile(file)
	number := strconv.Itoa(id) + ":"
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		if _, rest, _ = strings.Cut(rest, ":"); strings.HasPrefix(rest, number) {
			return name
		}
	}
	return "user"
}
