package lang

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/base/hcleval"
)

// The caps are several times what the costliest case takes. Exceeding one ends the test
// binary, because a runaway load cannot be cancelled.
const (
	memoryCap = 1 << 30
	cpuCap    = 15 * time.Second
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func loadUnderCap(t *testing.T, source memory) error {
	defer debug.SetMaxStack(debug.SetMaxStack(256 << 20))
	runtime.GC()
	done, start := make(chan error), cpuTime()
	go func() {
		_, err := source.load()
		done <- err
	}()
	heap, peak := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
	for {
		select {
		case err := <-done:
			t.Logf("%v of CPU, %d MiB", (cpuTime() - start).Round(time.Millisecond), peak>>20)
			return err
		case <-time.After(5 * time.Millisecond):
			metrics.Read(heap)
			if peak = max(peak, heap[0].Value.Uint64()); peak > memoryCap || cpuTime()-start > cpuCap {
				panic(fmt.Sprintf("%s exceeds its cap: %d MiB and %v so far", t.Name(), peak>>20, cpuTime()-start))
			}
		}
	}
}

// lines joins n lines, in which %[1]d is the line's number and %[2]d the next.
func lines(n int, format string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.ReplaceAll(strings.ReplaceAll(format, "%[1]d", fmt.Sprint(i)), "%[2]d", fmt.Sprint(i+1)) + "\n")
	}
	return b.String()
}

func TestHostileTextIsRefused(t *testing.T) {
	const steps, nesting = "evaluation is limited", "nesting is limited to 64"
	repeat := strings.Repeat
	local := func(expr string) string {
		return "locals {\nk = range(1000)\nbig = format(\"%100000s\", \"\")\nx = " + expr + "\n}\npolicy \"p\" {}"
	}
	doubling := func(first, next string) string {
		return "locals {\na0 = " + first + "\n" + lines(60, "a%[2]d = "+next) + "}"
	}
	for name, c := range map[string][2]string{
		"size":            {repeat("#", MaxFileSize+1), "limited to 8 MiB"},
		"brackets":        {"a = " + repeat("[", 8e6), nesting},
		"blocks":          {repeat("a {\n", 1e6), nesting},
		"interpolations":  {"a = " + repeat(`"${`, 1e6), nesting},
		"heredocs":        {"a = " + repeat("<<A\n${", 1e6), nesting},
		"after a heredoc": {"a = <<A\n\"\nA\nb = " + repeat("(", 1e6), nesting},
		"negations":       {"a = " + repeat("!", 8e6), "operators"},
		"conditionals":    {"a = " + repeat("a?b:", 1e6), "operators"},
		"directives":      {`a = "` + repeat("%{if a}", 1e6), "operators"},
		"dollars":         {`a = "` + repeat("$ ", 1e6), "a string is limited"},
		"escaped dollars": {`a = "` + repeat("$${", 1e6), "a string is limited"},
		"splats":          {"a = b" + repeat("[*]", 1e6), "operators"},
		"a long chain":    {local(repeat("true && ", 1e4) + "true"), "chain of operators"},
		"attributes":      {local("local.k" + repeat(".a", 1e5)), "limited"},
		"tokens":          {"a = [" + repeat("1,", 4e6), "tokens"},
		"digits":          {"a = " + repeat("9", 8e6), "100 digits"},
		"exponent":        {local(`"a${1e600000000}"`), "a number is limited"},
		"exponent as key": {local(`{ a = 1 }[1e600000000]`), "a number is limited"},
		"key of a local":  {local(`local.k[1e600000000]`), "a number is limited"},
		"exponent text":   {local(`"1e600000000" % 7`), "a number is limited"},
		"exponent format": {local(`format("%d", "1e600000000")`), "a number is limited"},
		"exponent arg":    {local(`ceil("1e600000000")`), "a number is limited"},
		"exponent JSON":   {local(`jsondecode("[1e600000000]")`), "a number is limited"},
		"exponent var":    {"variable \"v\" {\ntype = set(number)\ndefault = [\"1e600000000\"]\n}", "a number is limited"},
		"nested for":      {local("[for a in local.k : [for b in local.k : [for c in local.k : 1]]]"), steps},
		"filtered for":    {local("[for a in local.k : [for b in local.k : [for c in local.k : 1 if false]]]"), steps},
		"template for":    {local(`"%{for a in local.k}%{for b in local.k}${local.big}%{endfor}%{endfor}"`), steps},
		"failing for":     {local("[for a in local.k : [for b in local.k : -true]]"), steps},
		"fractions":       {local(`[for a in local.k : [for b in local.k : "a${b / 7}"]]`), steps},
		"range":           {local("range(1e12)"), "1024"},
		"format":          {local(`format("%9999999999s", "")`), steps},
		"format again":    {local(`format("` + repeat("%[1]s", 1000) + `", local.big)`), steps},
		"formatlist":      {local(`formatlist("%s%s", local.k, local.big)`), steps},
		"indent":          {local(`indent(1e10, "a\nb")`), steps},
		"join":            {local(`join(local.big, local.k)`), steps},
		"replace":         {local(`replace(local.big, "", local.big)`), steps},
		"regexreplace":    {local(`regexreplace(local.big, "", local.big)`), steps},
		"regex":           {local(`regex("( ?){1000}x", local.big)`), steps},
		"setproduct":      {local("setproduct(local.k, local.k, local.k, local.k)"), steps},
		"distinct":        {local(`distinct(split("", local.big))`), steps},
		"sets":            {local(`[for a in local.k : toset(local.k)]`), steps},
		"unification":     {local(`true ? [` + repeat(`1, "a", `, 1e4) + `] : []`), steps},
		"deep JSON":       {local(`jsondecode(replace(local.big, " ", "["))`), steps},
		"doubled text":    {doubling(`"ab"`, `"${local.a%[1]d}${local.a%[1]d}"`), steps},
		"doubled list":    {doubling(`1`, `[local.a%[1]d, local.a%[1]d]`), steps},
		"squared number":  {doubling(`9`, `local.a%[1]d * local.a%[1]d`), "a number is limited"},
		"deep value":      {"locals {\na0 = 1\n" + lines(100, "a%[2]d = [local.a%[1]d]") + "}", nesting},
		"chain of locals": {"locals {\n" + lines(1e4, "a%[1]d = local.a%[2]d") + "}", nesting},
		"entries":         {"locals { a = range(1, 1001) }\n" + lines(201, "policy \"p%[1]d\" {\negress \"e\" {\nhosts = []\nports = local.a\n}\n}"), "200000 entries"},
		"chain":           {lines(33, `policy "p%[1]d" { extends = ["p%[2]d"] }`) + `policy "p33" {}`, "chain is limited to 32"},
		"chain upwards":   {"policy \"p0\" {}\n" + lines(33, `policy "p%[2]d" { extends = ["p%[1]d"] }`), "chain is limited to 32"},
		"inheritance": {"policy \"base\" {\npaths { deny = [\n" + lines(2e4, `"./%[1]d",`) + "] }\n}\n" +
			lines(1e3, `policy "p%[1]d" { extends = ["base"] }`), "counting what each inherits"},
		"try":        {local("try([for a in local.k : [for b in local.k : [for c in local.k : 1]]], 1)"), steps},
		"can":        {local("[for a in local.k : [for b in local.k : can(a.b)]]"), steps},
		"validation": {"variable \"v\" {\ndefault = 1\nvalidation {\ncondition = can(format(\"%9999999999s\", \"\"))\nerror_message = \"\"\n}\n}", steps},
		"nested dynamic": {"dynamic \"policy\" {\nfor_each = range(1000)\nlabels = [policy.key]\ncontent {\n" +
			"dynamic \"test\" {\nfor_each = range(1000)\nlabels = [test.key]\ncontent {}\n}\n}\n}", steps},
		"dynamic literal": {"dynamic \"policy\" {\nfor_each = range(1000)\nlabels = [policy.key]\ncontent { description = \"" + repeat("a", 1e6) + "\" }\n}", steps},
		"doubled parents": {"variable \"v\" { default = \"\" }\npolicy \"p30\" {}\n" +
			lines(30, `policy "p%[1]d" { extends = [for c in ["a", "b"] : { policy = "p%[2]d", vars = { v = "${var.v}${c}" } }] }`), "limited"},
		"repeated errors": {lines(1000, `variable "`+repeat("v", 50)+`%[1]d" { default = 1 }`) + "policy \"t\" {\n" + "description = var." + repeat("w", 50) + "\n}\n" +
			`policy "p" { extends = [for n in range(1000) : { policy = "t", vars = { ` + repeat("v", 50) + `0 = n } }] }`, "is not declared"},
		"errors": {lines(1e4, "a%[1]d = 1"), "only the first 100 errors"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, loadUnderCap(t, text(c[0])), c[1]) })
	}
}

func TestTextAtTheLimitsLoads(t *testing.T) {
	for name, source := range map[string]string{
		"nesting": "locals {\na = " + strings.Repeat("[", 63) + strings.Repeat("]", 63) + "\n}\npolicy \"p\" {}",
		"chain":   lines(32, `policy "p%[1]d" { extends = ["p%[2]d", "p%[2]d"] }`) + `policy "p32" {}`,
		"entries": "policy \"p\" {\npaths { deny = [\n" + lines(hcleval.MaxEntries, `"./data/%[1]d",`) + "] }\n}",
		"brackets that are text": "# " + strings.Repeat("(", 100) + "\npolicy \"p\" {\ndescription = <<A\n" + strings.Repeat("[", 100) +
			"\nA\nprograms = [\"" + strings.Repeat("{", 100) + "\"]\n}",
		"a ladder of diamonds": "variable \"v\" { default = 0 }\npolicy \"p20\" {}\n" +
			lines(20, `policy "p%[1]d" { extends = [{ policy = "p%[2]d", vars = { v = 1 } }, { policy = "p%[2]d", vars = { v = 2 } }] }`),
		"dynamic": "policy \"p\" {\ncapabilities = [\"network_read\"]\n" + dynamicEgress("for_each = range(1000)\nlabels = [egress.key]", `hosts = ["h${egress.value}.example.com"]`) + "\n}",
		"generated": "variable \"v\" {\ntype = list(string)\ndefault = [\n" + lines(1e4, `"h%[1]d",`) + "]\n}\n" +
			"policy \"p\" {\nnetwork { deny = concat([for h in var.v : \"${h}.example.com\"], formatlist(\"%s.example.org\", var.v)) }\n}",
	} {
		t.Run(name, func(t *testing.T) {
			if err := loadUnderCap(t, text(source)); err != nil {
				t.Errorf("%.500v", err)
			}
		})
	}
}
