package lang

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbxc/sbxc/policy"
)

const toolTemplate = `variable "host" {
  type = string
  validation {
    condition     = endswith(var.host, ".example.com")
    error_message = "Use a company host, not ${var.host}."
  }
}
variable "port" {
  type    = number
  default = 443
}
policy "common" {
  extends = ["std/secrets"]
  network { deny = ["billing.example.com"] }
  egress "docs" { hosts = ["docs.example.com"] }
}
policy "tool" {
  extends      = ["common"]
  capabilities = ["network_read"]
  dynamic "egress" {
    for_each = [var.host]
    labels   = [egress.value]
    content {
      hosts = [egress.value]
      ports = [var.port]
    }
  }
  waive "x" { reason = "Known." }
  test "reaches its host" {
    inherit = true
    allow   = ["connect ${var.host}:${var.port}"]
    deny    = ["connect billing.example.com:443"]
  }
}
`

func tool(vars string) string { return `{ policy = "./tool.sbx:tool", vars = { ` + vars + ` } }` }

func extending(entries ...string) memory {
	return memory{"tool.sbx": toolTemplate, "a.sbx": "policy \"p\" {\nextends = [\n" + strings.Join(entries, ",\n") + "]\n}"}
}

// egressOf lists each rule as NAME=HOST:PORT@ORIGIN.
func egressOf(p *policy.Policy) string {
	var rules []string
	for _, e := range p.Egress {
		rules = append(rules, fmt.Sprintf("%s=%s:%s@%s", e.Name, e.Hosts[0].Pattern, e.Ports[0], e.Hosts[0].Origin))
	}
	return strings.Join(rules, " ")
}

func wantSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAParentWithTwoSetsOfValues(t *testing.T) {
	p := extending(tool(`host = "a.example.com"`), tool(`host = "b.example.com", port = 8443`)).last(t)
	wantSame(t, egressOf(p), "docs=docs.example.com:443@tool.sbx:15 a.example.com=a.example.com:443@tool.sbx:24 b.example.com=b.example.com:8443@tool.sbx:24")
	var parents []string
	for _, parent := range p.Parents {
		parents = append(parents, fmt.Sprint(parent.Name, " ", parent.Declared.File, " ", parent.Via, " ", len(parent.Waivers)))
	}
	wantSame(t, parents, []string{"std/secrets std/secrets tool.sbx:13 0", "common tool.sbx tool.sbx:18 0", "tool tool.sbx a.sbx:3 1"})
	if len(p.Network.Deny) != 1 || len(p.Tests) != 1 || len(p.Tests[0].Claims) != 3 || len(p.Variables) != 0 {
		t.Errorf("deny %v, tests %v, variables %v", p.Network.Deny, p.Tests, p.Variables)
	}
}

func TestValuesPassThroughChainsAndDiamonds(t *testing.T) {
	files := extending(`{ policy = "./left.sbx", vars = { name = "a" } }`, `"./right.sbx"`)
	files["left.sbx"] = "variable \"name\" {}\npolicy \"left\" { extends = [" + tool(`host = "${var.name}.example.com"`) + "] }"
	files["right.sbx"] = `policy "right" { extends = [` + tool(`port = "443", host = "a.example.com"`) + "] }"
	p := files.last(t)
	wantSame(t, egressOf(p), "docs=docs.example.com:443@tool.sbx:15 a.example.com=a.example.com:443@tool.sbx:24")
	wantSame(t, len(p.Parents), 5)
}

func TestAParentInTheSameFileKeepsTheOtherValues(t *testing.T) {
	source := text(`variable "host" { default = "a" }
variable "domain" {}
policy "tool" {
  capabilities = ["network_read"]
  egress "api" { hosts = ["${var.host}.${var.domain}"] }
}
policy "p" { extends = [for h in ["b"] : { policy = "tool", vars = { host = h } }] }`)
	file, err := Load("/policies/a.sbx", Options{Source: source, Vars: map[string]string{"domain": "example.org"}})
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, egressOf(file.Policies[0])+" "+egressOf(file.Policies[1]), "api=a.example.org:443@a.sbx:5 api=b.example.org:443@a.sbx:5")
}

func TestExceptDoesNotLiftAGuardOfOtherValues(t *testing.T) {
	for second, want := range map[string]policy.Effect{"./a.key": policy.Allow, "./b.key": policy.Deny} {
		p := memory{"keys.sbx": "variable \"key\" {}\npolicy \"keys\" {\ncapabilities = [\"file_read\"]\npaths {\nread = [\"./\"]\ndeny = [\"./*.key\"]\nexcept = [var.key]\n}\n}",
			"a.sbx": `policy "p" { extends = [for key in ["./a.key", "` + second + `"] : { policy = "./keys.sbx", vars = { key = key } }] }`}.last(t)
		wantSame(t, decide(t, p, "read ./a.key").Effect, want)
	}
}

func TestErrorsInAParentsValues(t *testing.T) {
	for entry, want := range map[string]string{
		tool(`hots = "a"`):                             `a.sbx:3:40: "./tool.sbx:tool" declares no variable "hots"; did you mean "host"?`,
		tool(`host = "a.example.org"`):                 `a.sbx:3:40: the value given for var.host fails the validation at tool.sbx:4: Use a company host, not a.example.org.`,
		tool(`host = ["a"]`):                           `a.sbx:3:40: the value given for var.host is not a string`,
		tool(`host = "a b.example.com"`):               `a.sbx:3:1: "./tool.sbx:tool" has errors with these values`,
		tool(`host = "a", host = "b"`):                 `host is already set`,
		`"./tool.sbx:tool"`:                            `a.sbx:3:1: var.host (tool.sbx:1) has no value`,
		`{ policy = "std/git", vars = { a = 1 } }`:     `a preset has no variables`,
		`{ policy = "./tool.sbx:tool", vars = ["a"] }`: `vars must be an object`,
		`{ policy = "./tool.sbx:tool", var = {} }`:     `did you mean "vars"?`,
		`{ vars = {} }`:                                `needs policy`,
		`{ policy = null }`:                            `policy cannot be null`,
		tool(`host = "a.example.com"`) + "," + tool(`host = "a.example.com", port = 80`): `inherits egress "a.example.com" twice, with different values`,
	} {
		_, err := extending(entry).load()
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "=VALUE") {
			t.Errorf("the advice is for the command line: %v", err)
		}
	}
	_, err := text("variable \"n\" { default = 0 }\npolicy \"p\" { extends = [{ policy = \"p\", vars = { n = var.n + 1 } }] }").load()
	wantError(t, err, "extends forms a cycle: p -> p")
}

func TestDynamicBlocksMeanWhatTheyGenerate(t *testing.T) {
	const capabilities = "capabilities = [\"network_read\"]\n"
	got, err := text(`locals {
  tools = { fetch = { docs = "a.example.com", news = "b.example.com" }, offline = {} }
}
dynamic "policy" {
  for_each = local.tools
  iterator = tool
  labels   = [tool.key]
  content {
    ` + capabilities + `
    dynamic "egress" {
      for_each = tool.value
      labels   = ["${tool.key}-${egress.key}"]
      content { hosts = [egress.value] }
    }
    dynamic "quota" {
      for_each = length(tool.value) == 0 ? ["1s"] : []
      content { timeout = quota.value }
    }
    dynamic "pool" {
      for_each = toset(["x"])
      labels   = [pool.key]
      content { sandboxes = length([for pool in [1, 2] : pool]) }
    }
  }
}`).load()
	if err != nil {
		t.Fatal(err)
	}
	const pool = "pool \"x\" { sandboxes = 2 }\n}\n"
	want, _ := text("policy \"fetch\" {\n" + capabilities + "egress \"fetch-docs\" { hosts = [\"a.example.com\"] }\negress \"fetch-news\" { hosts = [\"b.example.com\"] }\n" + pool +
		"policy \"offline\" {\n" + capabilities + "quota { timeout = \"1s\" }\n" + pool).load()
	if diff := cmp.Diff(want.Policies, got.Policies, ignoreOrigins); diff != "" {
		t.Error(diff)
	}
	rule := got.Policies[0].Egress[1]
	wantSame(t, []int{rule.Origin.Line, rule.Hosts[0].Origin.Line}, []int{11, 14})
}

func dynamicEgress(header, content string) string {
	return "dynamic \"egress\" {\n" + header + "\ncontent { " + content + " }\n}"
}

func TestErrorsInDynamicBlocks(t *testing.T) {
	const header, hosts = "for_each = [\"a.example\", \"b.example\"]\nlabels = [egress.key]", "hosts = [egress.value]"
	for body, want := range map[string]string{
		dynamicEgress(header, "host = []"):                                 `did you mean "hosts"?`,
		dynamicEgress(header, "hosts = [each.value]"):                      `each is not the iterator of a dynamic block; the choices are egress`,
		dynamicEgress(header+"\niterator = var", hosts):                    `iterator must be a name`,
		dynamicEgress("for_each = null\nlabels = []", hosts):               `for_each is null`,
		dynamicEgress("foreach = []\nlabels = []", hosts):                  `did you mean "for_each"?`,
		dynamicEgress("for_each = [1]\nlabels = []", hosts):                `egress takes one name`,
		dynamicEgress("for_each = [1]\nlabels = [\"\"]", hosts):            `egress takes one name`,
		dynamicEgress("for_each = [1]\nlabels = [null]", hosts):            `cannot be null`,
		dynamicEgress("for_each = [1, 2]\nlabels = [1]", "hosts = []"):     `egress "1" is already declared`,
		dynamicEgress("for_each = []\nlabels = [1]", "hosts = [var.typo]"): `var.typo is not declared`,
		dynamicEgress(header, hosts+" }\ncontent { "+hosts):                `already has a content block`,
		"dynamic \"egress\" { for_each = [] }":                             `needs a content`,
		"dynamic \"quota\" {\nfor_each = [1, 2]\ncontent {}\n}":            `a policy has one quota block`,
		`dynamic "egres" {}`:    `did you mean "egress"?`,
		`dynamic "programs" {}`: `programs is an attribute`,
		`dynamic {}`:            `dynamic takes the kind of block`,
	} {
		t.Run(body, func(t *testing.T) {
			_, err := inPolicy(body).load()
			wantError(t, err, want)
		})
	}
	_, err := text(`dynamic "variable" {}`).load()
	wantError(t, err, "a variable block cannot be dynamic")
}

func TestWhatCountsAsUsed(t *testing.T) {
	p := text(`variable "skipped" { default = "a.example" }
variable "most" { default = 5 }
variable "idle" {
  default = 1
  validation {
    condition     = var.idle < var.most
    error_message = "Too many."
  }
}
policy "p" {
` + dynamicEgress("for_each = []\nlabels = [egress.key]", "hosts = [var.skipped]") + "\n}").last(t)
	if len(p.Unused) != 1 || p.Unused[0].Name != "var.idle" {
		t.Errorf("unused: %v", p.Unused)
	}
}

func TestValidation(t *testing.T) {
	for _, c := range []struct{ condition, given, want string }{
		{`can(regex("^[a-z]+$", var.v))`, "ok", ""},
		{`length(var.v) > local.least`, "", "a.sbx:3:11: the default of var.v fails the validation at a.sbx:5: No."},
		{`can(regex("^[a-z]+$", var.v))`, "A", "a.sbx:2:1: the value given for var.v fails the validation at a.sbx:5: No."},
		{`var.v`, "", "a condition must be true or false"},
		{`null`, "", "a condition must be true or false"},
		{`can(var.w)`, "", "var.w is not declared"},
		{`try(local.typo, true)`, "", "local.typo is not declared"},
	} {
		opts := Options{Source: text("locals { least = 3 }\nvariable \"v\" {\ndefault = \"x\"\nvalidation {\ncondition = " + c.condition + "\nerror_message = \"No.\"\n}\n}\npolicy \"p\" {}")}
		if c.given != "" {
			opts.Vars = map[string]string{"v": c.given}
		}
		if _, err := Load("/policies/a.sbx", opts); c.want == "" && err != nil {
			t.Error(err)
		} else if c.want != "" {
			wantError(t, err, c.want)
		}
	}
}

func TestTestsAreInheritedAndLabelsAreNot(t *testing.T) {
	file, err := text(`policy "base" {
  labels = { owner = "security", tier = 1 }
  test "sealed" {
    inherit = true
    deny    = ["spawn"]
  }
  test "private" { deny = ["read ./x"] }
}
policy "middle" { extends = ["base"] }
policy "leaf" {
  extends = ["middle", "base"]
  labels  = { team = "data" }
  test "sealed" {}
}`).load()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, p := range file.Policies {
		line := fmt.Sprint(p.Labels)
		for _, test := range p.Tests {
			line += fmt.Sprintf(" %s/%s@%d", test.From, test.Name, test.Origin.Line)
		}
		got = append(got, line)
	}
	wantSame(t, got, []string{"map[owner:security tier:1] /sealed@3 /private@7", "map[] base/sealed@3", "map[team:data] base/sealed@3 /sealed@13"})
}
