package test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// credentialSite starts a server that sends each request's credential, query and body to the
// channel, and echoes the credential.
func credentialSite(b *lab.Box, host string) (*netlab.Site, <-chan string) {
	received := make(chan string, 16)
	return netlab.NewSite(b, host, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- strings.TrimSpace(r.Header.Get("Authorization") + " " + r.URL.RawQuery + string(body))
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		fmt.Fprintln(w, "you sent", r.Header.Get("Authorization"))
	}), received
}

func wantReceived(t *testing.T, received <-chan string, want string) {
	t.Helper()
	if len(received) == 0 {
		t.Fatalf("the server got nothing, want %q", want)
	}
	if got := <-received; got != want {
		t.Errorf("the server got %q, want %q", got, want)
	}
}

func secretBlock(name, source string) string {
	return fmt.Sprintf("secret %q {\n%s\negress = [\"api\"]\n}\n", name, source)
}

// searchEverywhere prints each file that matches its argument. / cannot be listed, so it
// starts from every mount point and every path in a variable. It skips the system's own
// programs, which predate the secrets and are too many to read.
const searchEverywhere = `
import os, re, stat, sys
pattern = re.compile(sys.argv[1].encode())
tops = [line.split()[4] for line in open("/proc/self/mountinfo")] + re.findall(r"/[^ :]+", " ".join(os.environ.values()))
names = set(tops)
for top in set(tops):
    if not top.startswith(("/usr", "/bin", "/sys/devices")):
        names.update(os.path.join(directory, f) for directory, _, files in os.walk(top) for f in files)
for name in names:
    try:
        if stat.S_ISREG(os.lstat(name).st_mode):
            with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
                if pattern.search(file.read(1 << 20) or b""):
                    print("found", name)
    except OSError:
        pass`

func TestWorkloadNeverFindsASecretThatTheServerGets(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, received := credentialSite(b, "api.example.com")
		prefix := "hush" + rand.Text()
		b.Env = append(b.Env, "FROM_ENV="+prefix+"-1")
		b.Write("key.txt", prefix+"-2\n")
		b.Write("~/token", "#!/bin/sh\necho "+prefix+"-3\n")
		b.Write("control.txt", prefix+"-0")
		b.Write("search.py", searchEverywhere)
		body := `capabilities = ["full_network", "file_read", "spawn_process", "environment_access"]` + "\n" + slowClientQuota + site.Egress("api", "") +
			"paths { read = [\"./\"] }\nenv { pass = [\"*\"] }\n" +
			secretBlock("A", `env = "FROM_ENV"`) + secretBlock("B", `file = "./key.txt"`) + secretBlock("C", `command = ["~/token"]`)
		dir, report := filepath.Join(b.Base, "bundle"), filepath.Join(b.Base, "report.json")
		b.Sbxc("compile", b.Policy(body), "-o", dir).Exits(0)
		script := fmt.Sprintf(`for key in $A $B $C; do curl -sSi -H "Authorization: Bearer $key" %s; done; env; python3 search.py '%s[-][0-3]|PRIVATE[ ]KEY'`, site.URL, prefix)
		outcome := b.Sbxc(append(append([]string{"run", "--report", report}, site.Flags...), dir, "--", "sh", "-ec", script)...).Exits(0).Hides(prefix).
			Shows("you sent Bearer ****").Shows("A=sbxc-placeholder-").Shows("found " + b.Path("control.txt"))
		if strings.Count(outcome.Stdout, "found ") != 1 {
			t.Errorf("the search found more than its control:\n%s", outcome.Stdout)
		}
		for i := range 3 {
			wantReceived(t, received, fmt.Sprint("Bearer ", prefix, "-", i+1))
		}
		b.Finish(b.Command("grep", "-r", prefix+"-[1-3]", dir, report, b.Path("~/.local/state/sbxc"))).Exits(1)
		b.Sbxc("audit", "show").Exits(0).Shows("secret A api.example.com")
	})
}

func TestSecretGoesOnlyIntoHeadersForItsRules(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, received := credentialSite(b, "api.example.com")
		other, elsewhere := credentialSite(b, "example.org")
		b.Env = append(b.Env, "KEY=real-value")
		body := anyNetwork + site.Egress("api", `paths = ["/v1/**"]`) + site.Egress("rest", "") + other.Egress("other", "") + secretBlock("KEY", `env = "KEY"`)
		run := func(script string, values ...any) lab.Outcome {
			return online(b, body, append(site.Flags, other.Flags...), script, values...).Exits(0).Hides("real-value")
		}
		placeholder := run("printf $KEY").Stdout
		basic := base64.StdEncoding.EncodeToString([]byte("me:real-value"))
		run("curl -sS -u me:$KEY %s/v1/", site.URL).Hides(basic).Quiet()
		wantReceived(t, received, "Basic "+basic)
		run("curl -sS -d $KEY %s/v1/?$KEY", site.URL)
		wantReceived(t, received, placeholder+placeholder)
		run(`curl -sS -H "Authorization: $KEY" %s/v2/ %s`, site.URL, other.URL).Says("sbxc: denied: secret KEY api.example.com")
		wantReceived(t, received, placeholder)
		wantReceived(t, elsewhere, placeholder)
	})
}

func TestSecretIsNeverSentInPlainText(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		newMockInternet(b, "api.example.com")
		b.Env = append(b.Env, "KEY=real-value")
		body := anyNetwork + strings.Replace(webRule(`"api.example.com", "localhost"`), "web", "api", 1) + secretBlock("KEY", `env = "KEY"`)
		online(b, body, nil, `curl -sH "X-Key: $KEY" http://localhost/ http://api.example.com/`).
			Shows("localhost/\nsbxc: denied").Says("is sent only over TLS or to loopback")
	})
}

func TestSecretIsReadAgainAfterItsTTL(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for ttl, second := range map[string]string{`ttl = "1ms"`: "second-value", `ttl = "1h"`: "first-value"} {
			key, received := b.Write("~/key", "first-value"), make(chan string, 2)
			site := netlab.NewSite(b, "api.example.com", netlab.TLS, func(_ http.ResponseWriter, r *http.Request) {
				received <- r.Header.Get("X-Key")
				_ = os.WriteFile(key, []byte("second-value"), 0)
			})
			online(b, anyNetwork+site.Egress("api", "")+secretBlock("KEY", "file = \"~/key\"\n"+ttl), site.Flags,
				`for i in 1 2; do curl -sSH "X-Key: $KEY" %s; sleep 0.01; done`, site.URL).Exits(0)
			wantReceived(t, received, "first-value")
			wantReceived(t, received, second)
		}
	})
}

func TestSecretThatCannotBeReadRefusesTheRun(t *testing.T) {
	netlab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		body := anyNetwork + `egress "api" { hosts = ["api.example.com"] }` + "\n" + `paths { write = ["./"] }` + "\n"
		b.Write("token", "#!/bin/sh\necho real-value\n")
		b.Write("~/fails", "#!/bin/sh\necho real-value; echo real-value >&2; exit 1\n")
		for source, message := range map[string]string{
			`env = "KEY"`: "the variable KEY is not set", `file = "~/missing"`: "no such file",
			`command = ["~/fails"]`: "run it by itself to see why", `command = ["./token"]`: "which the sandbox can change",
		} {
			b.Run(body+secretBlock("KEY", source), "echo", "ran").Exits(125).Says(message).Hides("real-value").Hides("ran\n")
		}
	})
}

func TestWorkloadCannotPlantASecretsCommand(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, received := credentialSite(b, "api.example.com")
		b.Mkdir(".venv/bin")
		b.Write("~/bin/token", "#!/bin/sh\nbasename /real-value\n")
		b.Link("~/bin/linked", b.Path("hop"))
		b.Link("hop", b.Path("~/bin/token"))
		b.Env = append(b.Env, "PATH="+b.Path(".venv/bin")+":"+b.Path("~/bin")+":/usr/bin:/bin")
		body := anyNetwork + site.Egress("api", "") + `paths { write = ["./"] }` + "\n"
		online(b, body+secretBlock("KEY", "command = [\"token\"]\nttl = \"1ms\""), site.Flags, `
			for name in token basename; do printf '#!/bin/sh\necho planted\n' > .venv/bin/$name; chmod +x .venv/bin/$name; done
			curl -sSH "Authorization: $KEY" %s`, site.URL).Exits(0)
		wantReceived(t, received, "real-value")
		b.Run(body+secretBlock("KEY", `command = ["linked"]`), "true").Exits(125).Says("./hop, which the sandbox can change")
	})
}
