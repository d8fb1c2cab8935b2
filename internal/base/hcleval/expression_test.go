package hcleval

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/zclconf/go-cty/cty"
)

type diagnostics []Diagnostic

func (ds diagnostics) Error() string { return ds[0].Message }

func compile(source string) (*Expression, error) {
	ev := New()
	top := ev.Read("dir/a.hcl", []byte("condition = "+source), "the file")
	x := top.Compile("condition", "policy")
	top.Finish()
	return x, Err[diagnostics](ev, "dir/a.hcl")
}

func owned(labels map[string]cty.Value) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{"labels": cty.ObjectVal(labels), "parents": cty.TupleVal([]cty.Value{cty.StringVal("baseline")})})
}

func TestAnExpressionIsEvaluatedConcurrentlyWithAFreshBudget(t *testing.T) {
	// The loops use about a tenth of the budget.
	x, err := compile(`can(policy.labels.owner) && contains(policy.parents[*], "baseline") && length([for a in range(80) : range(80)]) > 0`)
	if err != nil {
		t.Fatal(err)
	}
	var uses []string
	for _, use := range x.Uses {
		uses = append(uses, use.Text)
	}
	if !slices.Equal(uses, []string{"labels", "parents"}) || x.UsesWhole {
		t.Errorf("it uses %v, and the whole: %v", uses, x.UsesWhole)
	}
	var group sync.WaitGroup
	for i := range 30 {
		group.Go(func() {
			labels := map[string]cty.Value{}
			if i%2 == 0 {
				labels["owner"] = cty.StringVal("data")
			}
			if holds, err := x.Holds(owned(labels)); err != nil || holds != (i%2 == 0) {
				t.Errorf("with %v it returns %v, %v", labels, holds, err)
			}
		})
	}
	group.Wait()
}

func TestConditions(t *testing.T) {
	for source, want := range map[string]string{
		`try(policy.labels.team, "none") == "none"`:                              "true",
		`can(regex("^x", "y"))`:                                                  "false",
		`[for p in [{ a = 1 }, {}] : p.a if can(p.a)] == [1]`:                    "true",
		`alltrue([for p in policy.parents : startswith(p, "base")])`:             "true",
		`anytrue([endswith("ab", "a"), strcontains("ab", "c"), null])`:           "false",
		`alltrue([]) && length("né") == 2 && length({ a = 1 }) == 1`:             "true",
		strings.Repeat("try(", 60) + "true" + strings.Repeat(")", 60):            "true",
		`policy.labels.team == "x"`:                                              "a.hcl:1:26: unsupported attribute",
		`try(policy.a, policy.b)`:                                                "every argument has an error",
		`policy.parents`:                                                         "must be true or false",
		`can(polcy.labels)`:                                                      "polcy.labels is not a value",
		`can(lowr("A"))`:                                                         `did you mean "lower"?`,
		`can(format("%9999999999s", ""))`:                                        "evaluation is limited",
		`try([for a in range(999) : [for b in range(999) : range(999)]], false)`: "evaluation is limited",
	} {
		x, err := compile(source)
		got := "false"
		if err == nil {
			var holds bool
			if holds, err = x.Holds(owned(nil)); holds {
				got = "true"
			}
		}
		if err != nil {
			got = err.Error()
		}
		if got != want && (err == nil || !strings.Contains(got, want) || len(want) <= len("false")) {
			t.Errorf("%s returns %s, want %s", source, got, want)
		}
	}
}

func TestTheManualListsEveryFunction(t *testing.T) {
	page, err := os.ReadFile("../../../docs/language.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range functions() {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
