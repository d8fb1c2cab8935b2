package autofix

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// Files is sbxc lint --fix. It rewrites the policy files that a request names, and writes a line for each fix to the log.
func Files(request gate.Request, log io.Writer) error {
	survey := request
	survey.Base, survey.Warnings = "", io.Discard
	outcome, err := gate.Run(survey)
	if err != nil {
		return err
	}
	var paths []string
	names := map[string][]string{}
	for _, result := range outcome.Results {
		_, _, _, vendored := modlock.Split(sbxfile.RealPath(result.File))
		if len(result.Findings) > 0 && strings.HasSuffix(result.File, lang.Extension) && !vendored && !bundle.Is(filepath.Dir(result.File)) {
			paths, names[result.File] = append(paths, result.File), append(names[result.File], result.Name)
		}
	}
	children := childFinder{}
	for _, path := range slices.Compact(paths) {
		request.Paths = children.of(path)
		editor := Open(request, path, nil)
		if editor == nil {
			continue
		}
		// A policy that does not load cannot be compared.
		if problems := editor.outcome.Errors; len(problems) > 0 {
			fmt.Fprintln(log, plain.Line(fmt.Sprintf("sbxc: warning: %s is not fixed, because %s extends it and does not load: %s", path, problems[0].File, problems[0].Message)))
			continue
		}
		editor.only = names[path]
		editor, fixes := editor.FixAll()
		if len(fixes) == 0 {
			continue
		}
		if err := save(path, editor.Text()); err != nil {
			fmt.Fprintln(log, "sbxc: warning:", plain.Line(err.Error()))
			continue
		}
		for _, fix := range fixes {
			fmt.Fprintln(log, plain.Line(fmt.Sprintf("fixed %s in %s:%s: %s", fix.Finding.Rule, path, fix.Finding.Policy, fix.Title)))
		}
	}
	return nil
}

// save keeps a file's CRLF line endings and its UTF-8 byte order mark, so that only the edited lines differ.
func save(path string, text []byte) error {
	original, err := sbxfile.Disk{}.ReadFile(path)
	if err != nil {
		return err
	}
	if bytes.Contains(original, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if mark := []byte("\ufeff"); bytes.HasPrefix(original, mark) {
		text = append(mark, text...)
	}
	return sbxfile.Replace(path, text)
}

// childFinder finds the files of a repository that extend another, whether or not the command names them. It maps the
// top of each repository to the real paths of its files, and those to the files that name them.
type childFinder map[string]map[string][]string

func (c childFinder) of(path string) []string {
	found := []string{sbxfile.RealPath(path)}
	root, isRepository := modlock.Root(filepath.Dir(found[0]))
	if c[root] == nil {
		// Outside a repository, only the files of the same directory are searched.
		files, _ := filepath.Glob(filepath.Join(root, "*"+lang.Extension))
		if isRepository {
			files, _ = sbxfile.Find([]string{root})
		}
		c[root] = map[string][]string{}
		for _, file := range files {
			for _, parent := range namedFiles(file) {
				c[root][parent] = append(c[root][parent], sbxfile.RealPath(file))
			}
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range c[root][found[i]] {
			if !slices.Contains(found, child) {
				found = append(found, child)
			}
		}
	}
	return found[1:]
}

// namedFiles returns the policy files that any string in a file names. It evaluates nothing, since a child may need values to load.
func namedFiles(path string) (named []string) {
	text, _ := sbxfile.Disk{}.ReadFile(path)
	text, _ = hcleval.ToUTF8(text)
	for word := range strings.SplitSeq(string(text), `"`) {
		if file, _ := lang.SplitRef(word); strings.HasSuffix(file, lang.Extension) {
			named = append(named, sbxfile.RealPath(filepath.Join(filepath.Dir(sbxfile.RealPath(path)), file)))
		}
	}
	return named
}
