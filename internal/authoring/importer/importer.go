// Package importer is sbxc import. It turns another sandbox's settings into a policy that grants no more than they do.
//
// Every reader follows two rules. A grant that cannot be stated exactly is left out, and a denial that cannot be is widened.
package importer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// Request holds the argument and the flags of sbxc import.
type Request struct {
	// Path is "-" for standard input.
	Path string
	// Format, Service and Name are found from the file if they are empty.
	Format, Service, Name string
}

// Result is a policy, and what its comments list.
type Result struct {
	Text []byte
	// Omitted lists what the source allows and the policy does not.
	Omitted []string
	// Unenforced lists the source's restrictions for which a policy has no words.
	Unenforced []string
}

// source is the file to import. Its text is UTF-8 with LF line endings.
type source struct {
	Request
	text []byte
}

type reader func(source, *draft) error

func readers() map[string]reader {
	return map[string]reader{
		"claude-code": readClaudeCode, "sandbox-runtime": readSandboxRuntime, "seccomp": readSeccomp, "compose": readCompose, "systemd": readSystemd,
	}
}

// Formats lists the values of [Request.Format].
func Formats() []string { return slices.Sorted(maps.Keys(readers())) }

// Import reads a file and returns its policy.
func Import(r Request) (*Result, error) {
	result, err := convert(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Path, err)
	}
	return result, nil
}

func convert(r Request) (*Result, error) {
	if r.Path == "-" {
		r.Path = "/dev/stdin"
	}
	text, err := readText(r.Path)
	if err != nil {
		return nil, err
	}
	s := source{r, text}
	if s.Format == "" {
		if s.Format, err = s.detect(); err != nil {
			return nil, err
		}
	}
	read := readers()[s.Format]
	if read == nil {
		return nil, fmt.Errorf("there is no format %q%s", s.Format, hcleval.Hint(s.Format, Formats()))
	} else if s.Service != "" && s.Format != "compose" {
		return nil, errors.New("--service is for a Compose file; leave it out")
	}
	d := newDraft(s.Format)
	if err := read(s, d); err != nil {
		return nil, err
	}
	d.dropCredentials()
	d.name = strings.NewReplacer("/", "-", ":", "-").Replace(cmp.Or(r.Name, d.name))
	text = d.render(filepath.Base(r.Path))
	const path = "/nonexistent/imported.sbx"
	if _, err := lang.Load(path, lang.Options{Source: sbxfile.Overlay{path: text}}); err != nil {
		if problems, ok := errors.AsType[lang.Diagnostics](err); ok {
			err = errors.New(problems[0].Message)
		}
		return nil, fmt.Errorf("its settings make no valid policy: %w", err)
	}
	return &Result{text, d.omitted, d.unenforced}, nil
}

// maxSize is far above any real file's.
const maxSize = 1 << 20

func readText(path string) ([]byte, error) {
	text, err := sbxfile.ReadSettings(path)
	if err != nil {
		return nil, err
	} else if len(text) > maxSize {
		return nil, errors.New("a file to import is limited to 1 MiB")
	}
	if text, err = hcleval.ToUTF8(text); err == nil && !utf8.Valid(text) {
		// A replaced byte would make a denied path match nothing.
		err = errors.New("the file is not UTF-8; save it as UTF-8")
	}
	return text, err
}

// decodeJSON accepts comments and trailing commas.
func decodeJSON(text []byte, into any) error {
	// The parser recurses, and has no limit of its own.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > 50_000 {
		return errors.New("a file to import is limited to 50,000 arrays and objects")
	}
	standard, err := hujson.Standardize(append(slices.Clone(text), '\n'))
	if err == nil {
		err = json.Unmarshal(standard, into)
	}
	if err != nil {
		return fmt.Errorf("its JSON cannot be read: %s", strings.TrimPrefix(strings.TrimPrefix(err.Error(), "hujson: "), "json: "))
	}
	return nil
}

func (s source) detect() (string, error) {
	var keys map[string]any
	jsonErr := decodeJSON(s.text, &keys)
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { _, ok := keys[name]; return ok })
	}
	hasLine := func(start string) bool {
		return slices.ContainsFunc(strings.Split(string(s.text), "\n"), func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " \t"), start) })
	}
	switch extension := strings.ToLower(filepath.Ext(s.Path)); {
	case has("defaultAction"):
		return "seccomp", nil
	case has("sandbox", "permissions") || jsonErr == nil && filepath.Base(filepath.Dir(sbxfile.RealPath(s.Path))) == ".claude":
		return "claude-code", nil
	case has("network", "filesystem"):
		return "sandbox-runtime", nil
	case has("services") || extension == ".yml" || extension == ".yaml" || hasLine("services:"):
		return "compose", nil
	case extension == ".service" || hasLine("[Service]"):
		return "systemd", nil
	case jsonErr != nil && (extension == ".json" || hasLine("{")):
		return "", jsonErr
	}
	return "", fmt.Errorf("it is in none of the formats that sbxc imports; if it is one of %s, name that with --from", strings.Join(Formats(), ", "))
}
