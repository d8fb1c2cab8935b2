package lang_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

func ExampleLoad() {
	file, err := lang.Load("testdata/fetch.sbx", lang.Options{Vars: map[string]string{"host": "eu.example.com"}})
	if err != nil {
		log.Fatal(err)
	}
	p, err := file.Policy("fetch")
	if err != nil {
		log.Fatal(err)
	}
	decision := p.Decider(policy.AssumedLayout()).Decide(policy.Access{Verb: policy.Connect, Host: "eu.example.com", Port: 443})
	fmt.Printf("%s: %s (%s)\n", decision.Effect, decision.Reason, decision.Origin)
	// Output:
	// allow: egress "api" grants it (fetch.sbx:9)
}

// singleFile is a [lang.Source] that returns the same text for every path.
type singleFile string

func (singleFile) EvalSymlinks(path string) (string, error) { return path, nil }

func (f singleFile) ReadFile(string) ([]byte, error) { return []byte(f), nil }

func ExampleDiagnostics() {
	_, err := lang.Load("tool.sbx", lang.Options{Source: singleFile(`policy "tool" {
  isolation = "gvsior"
  quota { memory = 512 }
}`)})
	if diagnostics, ok := errors.AsType[lang.Diagnostics](err); ok {
		for _, d := range diagnostics {
			fmt.Printf("line %d: %s\n", d.Line, d.Message)
		}
	}
	// Output:
	// line 2: isolation: unknown isolation "gvsior"; did you mean "gvisor"?
	// line 3: memory: 512 needs a unit, as in "512MiB"
}

func ExampleFormat() {
	text, err := lang.Format("tool.sbx", []byte(`policy "tool" {
description="Runs git." # Comments are kept.
programs=[ "git" ]
}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(text))
	// Output:
	// policy "tool" {
	//   description = "Runs git." # Comments are kept.
	//   programs    = ["git"]
	// }
}

func ExampleSplitRef() {
	fmt.Println(lang.SplitRef("policies/tools.sbx:fetch"))
	// Output:
	// policies/tools.sbx fetch
}
