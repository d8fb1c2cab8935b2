package test

import (
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestChromiumLoadsAPageThroughInspectedTLS(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "docs.example.com", netlab.TLS, nil)
		body := `extends = ["std/secrets", "std/browser"]` + "\n" + readNetwork + site.Egress("docs", `paths = ["/page"]`) +
			"quota {\nmemory = \"2GiB\"\nprocesses = 1024\ncpu = 4\ntimeout = \"3m\"\n}\n"
		load := func(body string) lab.Outcome {
			return b.Finish(b.Sandboxed(body, site.Flags, lab.Program(t, "chromium"),
				"--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom", site.URL+"/page"))
		}
		load(body).Exits(0).Shows("GET /page")
		if seen := site.Seen(); !slices.Equal(seen, []string{"GET /page"}) {
			t.Errorf("the server got %q, want only the path that the rule grants", seen)
		}
		if b.UID == 0 {
			load(body + `paths { deny = ["/etc/chromium"] }`).Says("a browser will not trust the run's certificates").Says("ERR_CERT_AUTHORITY_INVALID")
		}
	})
}
