//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// shapes generate policy bodies with n entries.
var shapes = []struct {
	name string
	body func(n int) string
}{
	{"mixed", func(n int) string {
		return "paths {\nread = " + list(n*3/10, "./src/m%d") + "\nwrite = " + list(n*2/10, "./out/m%d/") + "\ndeny = " + list(n/10, "./src/m%d/**/*.key") +
			"\n}\n" + repeat(n/10, "egress \"e%d\" { hosts = [\"a.h%[1]d.example.com\", \"*.h%[1]d.example.net\"] }\n") +
			"network { deny = " + list(n/10, "bad.h%d.example.net") + " }\nenv { pass = " + list(n/10, "V%d") + " }"
	}},
	{"paths", func(n int) string { return "paths { write = " + list(n, "~/data/d%d/") + " }" }},
	{"hosts", func(n int) string { return "egress \"e\" { hosts = " + list(n, "h%d.example.com") + " }" }},
	{"findings", func(n int) string { return "paths { read = " + list(n, "~/.ssh/key%d") + " }" }},
}

func policyOf(body string) string {
	return "policy \"p\" {\ncapabilities = [\"full_file\", \"full_network\", \"environment_access\"]\n" + body + "\n}\n"
}

func BenchmarkLint(b *testing.B) {
	agent, err := os.ReadFile("../../testdata/policies/coding-agent.sbx")
	if err != nil {
		b.Fatal(err)
	}
	args := []string{"lint", ".", "--fail-on", "none"}
	b.Run("policies", func(b *testing.B) {
		// The limit is CPU time: two seconds on each of the two cores that the command uses.
		scale(b, args, 1000, limits{4 * time.Second, 700e6, 12}, func(n int) (files []string) {
			for i := range n {
				files = append(files, strings.NewReplacer("coding-agent", fmt.Sprint("agent", i), "packages.example", fmt.Sprintf("p%d.example", i)).Replace(string(agent)))
			}
			return files
		})
	})
	for _, shape := range shapes {
		b.Run("entries/"+shape.name, func(b *testing.B) {
			scale(b, args, 10_000, limits{time.Second, 200e6, 12}, func(n int) []string { return []string{policyOf(shape.body(n))} })
		})
	}
}

// BenchmarkGate compares 1,000 policies with their base, under a boundary and ten checks. The limit is wall time.
func BenchmarkGate(b *testing.B) {
	agent, err := os.ReadFile("../../testdata/policies/coding-agent.sbx")
	if err != nil {
		b.Fatal(err)
	}
	config := `boundary = "./boundary.sbx"` + "\n" + repeat(5, "check \"deny%d\" { deny = [\"connect h%[1]d.example.org:443\", \"read /srv/d%[1]d\"] }\n") +
		repeat(3, "check \"label%d\" { condition = can(policy.labels.owner) && contains(policy.parents, \"baseline\") }\n") +
		repeat(2, "check \"grants%d\" { condition = alltrue([for g in policy.grants : g.target != \"/srv/%[1]d\"]) }\n")
	// Half of the policies have a path of their own and a quarter a host, so a cache of equal policies would not help.
	tool := func(i int, more string) string {
		paths, hosts := `"./"`, `"packages.example.com"`
		if i%2 == 1 {
			paths += fmt.Sprintf(`, "~/out%d"`, i)
		} else if i%4 == 2 {
			hosts += fmt.Sprintf(`, "mirror%d.example.com"`, i)
		}
		return strings.NewReplacer(`policy "coding-agent" {`, fmt.Sprintf("policy \"agent%d\" {\nlabels = { owner = \"team\" }\n%s", i, more),
			`"std/secrets"`, `"./baseline.sbx", "std/secrets"`, `["./"]`, "["+paths+"]", `["packages.example.com"]`, "["+hosts+"]").Replace(string(agent))
	}
	baseline := func(hosts string) string { return `policy "baseline" {` + "\nnetwork { deny = [" + hosts + "] }\n}\n" }
	for _, change := range []struct {
		name           string
		parent, edited bool
		prefix         string
	}{{name: "unchanged"}, {name: "parent", parent: true}, {name: "renamed", prefix: "moved-"}, {name: "everything", parent: true, edited: true}} {
		b.Run(change.name, func(b *testing.B) {
			b.Chdir(b.TempDir())
			write := func(name, text string) {
				if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
					b.Fatal(err)
				}
			}
			write(".sbxc.hcl", config)
			write("boundary.sbx", string(agent))
			write("baseline.sbx", baseline(`"packages.example.com"`))
			for i := range 1000 {
				write(fmt.Sprintf("p%d.sbx", i), tool(i, ""))
			}
			if out, err := exec.Command("sh", "-c", "git init -qb main && git add -A && git -c user.name=b -c user.email=b@example.com commit -qm base && rm p*.sbx").CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
			if change.parent {
				write("baseline.sbx", baseline(""))
			}
			for i := range 1000 {
				more := ""
				if change.edited {
					more = fmt.Sprintf(`egress "own" { hosts = ["own%d.example.com"] }`, i)
				}
				write(fmt.Sprintf("%sp%d.sbx", change.prefix, i), tool(i, more))
			}
			var cpu time.Duration
			for b.Loop() {
				used, _ := costOf(b, ".", []string{"lint", ".", "--base", "main"})
				cpu += used
			}
			b.ReportMetric(float64(cpu.Milliseconds())/float64(b.N), "cpu-ms")
			if wall := b.Elapsed() / time.Duration(b.N); wall > 5*time.Second {
				b.Errorf("%v; the limit is 5s", wall)
			}
		})
	}
}

// BenchmarkDiff removes a tenth of the entries. Finding a loss takes the same search as finding a
// gain.
func BenchmarkDiff(b *testing.B) {
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			scale(b, []string{"diff", "p0.sbx", "p1.sbx"}, 10_000, limits{time.Second, 200e6, 12}, func(n int) []string {
				return []string{policyOf(shape.body(n)), policyOf(shape.body(n * 9 / 10))}
			})
		})
	}
}

func repeat(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func list(n int, format string) string { return "[\n" + repeat(n, `"`+format+"\",\n") + "]" }

// limits bound the cost of a large input. growth is its CPU time over that of an input a tenth as large.
type limits struct {
	cpu    time.Duration
	memory int64
	growth float64
}

// scale runs the command on an input of the given size and on one a tenth as large, and fails if it
// exceeds the limits. It measures CPU time, which other load on the machine affects least.
func scale(b *testing.B, args []string, size int, most limits, files func(n int) []string) {
	small, large := writeAll(b, files(size/10)), writeAll(b, files(size))
	var smallCPU, largeCPU time.Duration
	var peak int64
	for b.Loop() {
		b.StopTimer()
		cpu, _ := costOf(b, small, args)
		smallCPU += cpu
		b.StartTimer()
		cpu, memory := costOf(b, large, args)
		largeCPU, peak = largeCPU+cpu, max(peak, memory)
	}
	cpu, growth := largeCPU/time.Duration(b.N), float64(largeCPU)/float64(smallCPU)
	b.ReportMetric(float64(cpu.Milliseconds()), "cpu-ms")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
	b.ReportMetric(growth, "x-per-10x")
	if cpu > most.cpu || peak > most.memory || growth > most.growth {
		b.Errorf("%v, %d MB and %.1f times the CPU time of the small input; the limits are %v, %d MB and %v", cpu, peak/1e6, growth, most.cpu, most.memory/1e6, most.growth)
	}
}

func writeAll(b *testing.B, files []string) string {
	dir := b.TempDir()
	for i, text := range files {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("p%d.sbx", i)), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	return dir
}

func costOf(b *testing.B, dir string, args []string) (cpu time.Duration, memory int64) {
	cmd := exec.Command("sbxc", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	// Exit status 1 is expected, because removing a deny entry widens the policy.
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != 1 {
		b.Fatal(err)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024
}
