package autofix

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

const path = "/nonexistent/p.sbx"

func TestMain(m *testing.M) {
	// The command line overrides this.
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		os.Exit(2)
	}
	os.Exit(m.Run())
}

func open(text string) *Editor {
	return Open(gate.Request{Dir: os.TempDir()}, path, sbxfile.Overlay{path: []byte(text)})
}

func TestEachFix(t *testing.T) {
	// A line that starts with - is only in the text before the fixes, and one with + only after them.
	for name, change := range map[string]string{
		"a preset is added": `
+  extends = ["std/secrets"]
   capabilities = ["file_read"]
   paths { read = ["./"] }`,
		"a list on several lines gets a line": `
   extends = [
-    "std/git" # for commits
+    "std/git", # for commits
+    "std/secrets",
   ]
   capabilities = ["file_read"]
   paths { read = ["./"] }`,
		"a repeated host goes": `
   capabilities = ["network_read"]
-  egress "e" { hosts = ["a.example.com", "a.example.com"] }
+  egress "e" { hosts = ["a.example.com"] }`,
		"comments outlive their entries": `
   capabilities = [
     # Needed once.
-    "cache_access", # The old cache.
+    # removed: "cache_access" # The old cache.
     "network_read", /* a */
-    "queue_publish",
   ]
   egress "all" { hosts = ["*.corp.example.com"] }
-
-  egress "one" {
-    # The build server.
-    hosts = ["a.corp.example.com"]
-  }
+
+  # removed: egress "one"
+  # The build server.`,
		"an entry that creates its directory stays": `
   capabilities = ["file_write"]
   paths { write = ["/srv/a", "/srv/a/out/"] }`,
		"a capability is narrowed": `
-  capabilities = ["network_write"]
+  capabilities = ["network_read"]
   egress "e" {
     hosts = ["a.example.com"]
-    ports = [80, 443]
+    ports = [443]
     methods = ["GET"]
   }`,
		"a socket goes, and then its capability": `
-  capabilities = ["spawn_process", "network_write"]
+  capabilities = ["spawn_process"]
-
-  network {
-    sockets = ["/run/docker.sock"]
-  }`,
		"a waiver of nothing goes": `
   capabilities = ["spawn_process"]
-  waive "secret-read" { reason = "Was needed." }`,
		"an expired waiver stays to be renewed": `
   capabilities = ["environment_access"]
   env { pass = ["*"] }
   waive "env-inherit-all" {
     reason = "Needed."
     expires = "2020-01-01"
   }`,
		"an empty list stays, since a parent's would replace it": `
-  capabilities = ["cache_access"]
+  capabilities = []`,
		"a test's claim is not broken": `
   capabilities = ["file_read"]
   paths { read = ["./"] }
   test "t" { allow = ["read ./.env"] }`,
		"a deliberate grant is not cancelled": `
   capabilities = ["file_read"]
   paths { read = ["~/.ssh"] }`,
		"a waived access is not taken away": `
   capabilities = ["file_read"]
   paths { read = ["./", "~/.aws"] }
   waive "secret-read" {
     match = "read ~/.aws/credentials"
     reason = "It deploys."
   }`,
		"another port is not granted": `
   capabilities = ["network_read"]
   egress "e" {
     hosts = ["a.example.com"]
     ports = [80]
   }`,
	} {
		version := func(other byte) string {
			// The extra space keeps the text out of the canonical layout, and so as it is.
			text := "policy  \"p\" {\n"
			for line := range strings.SplitSeq(change[1:], "\n") {
				if line[0] != other {
					text += line[1:] + "\n"
				}
			}
			return text + "}\n"
		}
		editor := open(version('+'))
		if editor == nil {
			t.Errorf("%s: the policy does not load", name)
		} else if fixed, _ := editor.FixAll(); string(fixed.Text()) != version('-') {
			t.Errorf("%s: got\n%s\nwant\n%s", name, fixed.Text(), version('-'))
		}
	}
}

func TestAnEntryThatOtherValuesNeedStays(t *testing.T) {
	const text = `variable "dir" { default = "./docs" }
variable "names" { default = [] }
policy "p" {
  capabilities = ["file_read", "environment_access"]
  paths { read = [var.dir, "./docs/a"] }
  env { pass = var.names }
}
`
	editor := open(text)
	if fixed, made := editor.FixAll(); len(made) > 0 || len(editor.Proposals()) != 2 {
		t.Errorf("of %d proposals, %d were made:\n%s", len(editor.Proposals()), len(made), fixed.Text())
	}
}

func TestAParentKeepsWhatAChildNeeds(t *testing.T) {
	dir := t.TempDir()
	const parent = "\ufeffpolicy \"base\" {\r\n  capabilities = [\"network_read\", \"cache_access\"]\r\n}\r\n"
	for name, text := range map[string]string{
		"base.sbx":  parent,
		"child.sbx": "policy \"child\" {\n  extends = [\"./base.sbx\"]\n  egress \"e\" { hosts = [\"a.example.com\"] }\n}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o640); err != nil {
			t.Fatal(err)
		}
	}
	var log strings.Builder
	if err := Files(gate.Request{Paths: []string{filepath.Join(dir, "base.sbx")}, Dir: dir}, &log); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(filepath.Join(dir, "base.sbx"))
	if want := strings.Replace(parent, `, "cache_access"`, "", 1); string(got) != want || !strings.Contains(log.String(), "fixed unused-capability") {
		t.Errorf("the parent is %q, and the log %q", got, &log)
	}
}

// randomText draws a parent and its child, with entries that overlap, in any layout and with comments between them.
func randomText(t *rapid.T) string {
	comments := 0
	comment := func() string {
		comments++
		return strings.ReplaceAll(rapid.SampledFrom([]string{"", "", "", "\n", " # note-N\n", " /* note-N */ ", "\n// note-N\n"}).Draw(t, "comment"), "N", fmt.Sprint(comments))
	}
	list := func(name string, least int, entries ...string) string {
		chosen := rapid.SliceOfN(rapid.SampledFrom(entries), least, 3).Draw(t, name)
		if len(chosen) == 0 {
			return ""
		}
		text := name + " = ["
		for i, entry := range chosen {
			if text += comment() + `"` + entry + `"` + comment(); i < len(chosen)-1 || rapid.Bool().Draw(t, "comma") {
				text += ","
			}
		}
		return text + comment() + "]\n"
	}
	paths := []string{"./", "./a", "./a/b", "./a/b/c", "~/", "~/.ssh", "~/.cache/x", "./.env", "/usr/bin", "/run/docker.sock", "./p/q.sbx"}
	hosts := []string{"a.example.com", "b.example.com", "*.example.com", "169.254.169.254", "10.0.0.0/8"}
	body := func(name string) string {
		text := `capabilities = ["full_file", "spawn_process", "network_write", "environment_access", "cache_access"]` + "\n" + list("programs", 0, "sh", "./a/b", "/usr/bin/env")
		text += "paths {\n"
		for _, kind := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"read", "write", "execute", "scratch", "state", "protect", "deny", "except", "approve"}), 0, 4, rapid.ID).Draw(t, "lists") {
			text += list(kind, 1, paths...)
		}
		text += "}\n"
		for i := range rapid.IntRange(0, 2).Draw(t, "rules") {
			text += fmt.Sprintf("egress \"%s%d\" {\n%s%s%s}\n", name, i, list("hosts", 1, hosts...), list("ports", 0, "80", "443"),
				rapid.SampledFrom([]string{"", "", "approve = true\n", "methods = [\"GET\"]\n", "private = true\n"}).Draw(t, "option"))
		}
		return text + "network {\n" + list("deny", 0, hosts...) + list("sockets", 0, "/run/docker.sock", "./a/s") + "}\n" +
			"syscalls {\n" + list("allow", 0, "ptrace", "bpf", "@io_uring") + list("deny", 0, "ptrace", "chmod") + "}\n"
	}
	return "policy \"parent\" {\n" + list("extends", 0, "std/secrets", "std/repo") + body("p") + "}\n" +
		"policy \"child\" {\nextends = [\"parent\"]\n" + body("c") + "}\n"
}

func TestNoFixGainsAccessOrLosesAComment(t *testing.T) {
	load := func(t *rapid.T, text []byte) []*policy.Policy {
		file, err := lang.Load(path, lang.Options{Source: sbxfile.Overlay{path: text}})
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		return file.Policies
	}
	notes := regexp.MustCompile(`note-\d+`)
	rules := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		before := randomText(t)
		editor := open(before)
		if editor == nil {
			t.Skip("its entries contradict each other")
		}
		fixed, made := editor.FixAll()
		for _, fix := range made {
			rules[fix.Finding.Rule]++
		}
		older, newer := load(t, []byte(before)), load(t, fixed.Text())
		for i := range older {
			if change := policy.Compare(older[i], newer[i], policy.AssumedLayout()); change.Widens() {
				t.Fatalf("%s gains %+v:\n%s\n%s", older[i].Name, change, before, fixed.Text())
			}
		}
		if !slices.Equal(notes.FindAllString(before, -1), notes.FindAllString(string(fixed.Text()), -1)) {
			t.Fatalf("the comments differ:\n%s\n%s", before, fixed.Text())
		}
		if again, made := fixed.FixAll(); len(made) > 0 {
			t.Fatalf("a second pass changes more:\n%s\n%s", fixed.Text(), again.Text())
		}
	})
	if t.Log(rules); len(rules) < 8 {
		t.Errorf("only these rules were fixed: %v", rules)
	}
}
