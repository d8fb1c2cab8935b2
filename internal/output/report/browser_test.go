package report_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/output/report"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var picture = flag.String("picture", "", "save a picture of the report in this file")

// browse opens a page in a Chromium that cannot resolve any host name.
func browse(t *testing.T, page string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--hide-scrollbars", "--user-data-dir="+filepath.Join(dir, "profile"))
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, lab.Program(t, "chromium"), append(flags, "file://"+path)...)
	var stderr strings.Builder
	browser.Stderr, browser.Env = &stderr, append(os.Environ(), "HOME="+dir)
	out, err := browser.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	return string(out)
}

// measure runs in the parent page, because a report's Content-Security-Policy forbids scripts.
const measure = `<script>
onload = () => {
  const light = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 765;
  const views = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, style = frame.contentWindow.getComputedStyle(page.body);
    const box = selector => page.querySelector(selector).getBoundingClientRect();
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      background: light(style.backgroundColor), foreground: light(style.color),
      sideBySide: box(".side").right <= box(".sandbox").left && box(".finding div").right <= box(".source").left,
      stacked: box(".side").bottom <= box(".sandbox").top && box(".finding div").bottom <= box(".source").top,
      highlighted: page.querySelector(".highlighted code").innerText.trim(),
      external: page.querySelectorAll("img, script, link").length + frame.contentWindow.performance.getEntriesByType("resource").length,
    };
  });
  document.body.textContent = "VIEWS" + JSON.stringify(views) + "VIEWS";
};
</script>`

func TestPageInBrowser(t *testing.T) {
	cases := []struct {
		report      *report.Report
		width       int
		scheme      string
		highlighted string
	}{
		{careless(t), 1200, "light", `read  = ["~/"]`},
		{careless(t), 1200, "dark", `read  = ["~/"]`},
		{careless(t), 360, "light", `read  = ["~/"]`},
		{hostile(t), 360, "dark", `policy "p" { # <script>alert(1)</script>\x1b[2J`},
		{company(t, strings.Repeat("long", 30)), 360, "light", `read  = ["~/"]`},
	}
	frames := `<!doctype html><meta charset="utf-8">` + measure
	for _, c := range cases {
		frames += fmt.Sprintf(`<iframe width="%d" style="color-scheme: %s" srcdoc="%s"></iframe>`, c.width, c.scheme, html.EscapeString(render(t, c.report, report.HTML)))
	}
	dom := browse(t, frames, "--dump-dom")
	var views []struct {
		Overflow, External     int
		Background, Foreground float64
		SideBySide, Stacked    bool
		Highlighted            string
	}
	parts := strings.Split(dom, "VIEWS")
	if err := json.Unmarshal([]byte(html.UnescapeString(parts[len(parts)-2])), &views); err != nil || len(views) != len(cases) {
		t.Fatalf("the page was not measured: %v", err)
	}
	for i, c := range cases {
		v, contrast := views[i], views[i].Background-views[i].Foreground
		if c.scheme == "dark" {
			contrast = -contrast
		}
		if phone := c.width < 500; v.Overflow > 0 || v.External > 0 || contrast < 0.7 || v.Stacked != phone || v.SideBySide == phone || v.Highlighted != c.highlighted {
			t.Errorf("%s at %d pixels: %+v", c.scheme, c.width, v)
		}
	}
}

func TestPicture(t *testing.T) {
	if *picture == "" {
		t.Skip("make report-picture runs this")
	}
	browse(t, render(t, careless(t), report.HTML), "--window-size=1160,755", "--force-device-scale-factor=1.5", "--screenshot="+*picture)
	if _, err := os.Stat(*picture); err != nil {
		t.Fatal(err)
	}
}
