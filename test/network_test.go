package test

import (
	"fmt"
	"testing"

	"github.com/sbxc/sbxc/internal/lab"
	"github.com/sbxc/sbxc/internal/lab/netlab"
)

// The capabilities of the network's tests. Without network_write all TLS is inspected.
const (
	anyNetwork  = `capabilities = ["full_network", "full_file", "spawn_process"]` + "\n"
	readNetwork = `capabilities = ["network_read", "full_file", "spawn_process"]` + "\n"
)

// online runs a shell script under a policy, with flags of run.
func online(b *lab.Box, body string, flags []string, script string, values ...any) lab.Outcome {
	b.T.Helper()
	return b.Finish(b.Sandboxed(body, flags, "sh", "-ec", fmt.Sprintf(script, values...)))
}

func TestCurlReachesAGrantedHostAndNoOther(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		for _, capabilities := range []string{anyNetwork, readNetwork} {
			body := capabilities + site.Egress("api", "")
			online(b, body, site.Flags, "env | grep -i proxy || curl -sS %s/x", site.URL).Prints("GET /x\n").Quiet()
			online(b, body, site.Flags, "curl -sS https://example.org:%d/", site.Port).Fails().
				Says(fmt.Sprintf("sbxc: denied: connect example.org:%d (no egress rule grants example.org)\n", site.Port))
		}
	})
}
