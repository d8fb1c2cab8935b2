package module

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// newPair returns a project whose a.sbx extends the base.sbx of a second repository, after sbxc get.
func newPair(t testing.TB) (project, shared repo) {
	project, shared = newProject(t), newRepo(t, tree{"base.sbx": extending("./lib/one.sbx"), "lib/one.sbx": granting("one")})
	project.write(tree{"a.sbx": extending(shared.address("base.sbx", "v1"))})
	project.followAdvice(project.loadFails("a.sbx", "is not in sbxc.lock"))
	return project, shared
}

func TestAParentUsesNeighboursSchemasAndOtherModules(t *testing.T) {
	p := newProject(t)
	deep := newRepo(t, tree{"d.sbx": granting("x") + granting("deep")})
	shared := newRepo(t, tree{
		"sub/base.sbx": extending("../near.sbx", deep.address("d.sbx:deep", "v1")), "schema.json": "{}", "README.md": "text", "node_modules/x.json": "{}",
		"near.sbx": "policy \"near\" {\n input { schema = \"./schema.json\" }\n}\n", ".sbx/modules/x/y.sbx": "",
	})
	p.write(tree{"dir/a.sbx": extending(shared.address("sub/base.sbx", "v1"))})
	p.get(Options{}, "dir")
	p.wantModules(2)
	file := p.wantGrants("dir/a.sbx", "deep")
	for _, name := range []string{modlock.LockName, shared.copyDir() + "/sbxc.sum", shared.copyDir() + "/schema.json", deep.copyDir() + "/d.sbx"} {
		if !slices.Contains(file.Files, filepath.Join(p.dir, name)) {
			t.Errorf("Files lacks %s: %v", name, file.Files)
		}
	}
	copied := slices.Sorted(maps.Keys(repo{t, filepath.Join(p.dir, shared.copyDir())}.snapshot()))
	if got := strings.Join(copied[1:], " "); got != "near.sbx sbxc.sum schema.json sub sub/base.sbx" {
		t.Errorf("copied %s", got)
	}

	p.write(tree{"b.sbx": extending(deep.address("d.sbx", "v1"))})
	_, advice, _ := strings.Cut(p.loadFails("b.sbx", "several policies").Error(), "as in ")
	p.write(tree{"b.sbx": extending(strings.Trim(advice, `"`))})
	p.wantGrants("b.sbx", "x")
}

func TestAParentCannotLeaveItsModule(t *testing.T) {
	p := newProject(t)
	p.write(tree{"own.sbx": granting("own"), "own.json": "{}"})
	shared := newRepo(t, tree{
		"up.sbx": extending("../../../own.sbx"), "linked.sbx": extending("./link.sbx"), "one.sbx": granting("one"),
		"schema.sbx": "policy \"s\" {\n input { schema = \"../../../own.json\" }\n}\n",
	})
	must(t, os.Symlink("../../../own.sbx", shared.dir+"/link.sbx"))
	shared.release(nil)
	for name, want := range map[string]string{"up.sbx": "outside this file's module", "schema.sbx": "outside this file's module", "linked.sbx": "links, submodules"} {
		p.write(tree{"a.sbx": extending(shared.address(name, "v1"))})
		p.get(Options{})
		_ = p.loadFails("a.sbx", want)
	}
	p.write(tree{"a.sbx": extending("./" + shared.copyDir() + "/one.sbx")})
	_ = p.loadFails("a.sbx", `name a parent there as "git::`)
	p.write(tree{"a.sbx": extending(shared.address("one.sbx", "v1"))})
	p.wantGrants("a.sbx", "one")
	p.write(tree{"a.sbx": extending(shared.address("link.sbx", "v1"))})
	_ = p.getFails(Options{}, `has no file "link.sbx"`)
}

func TestEveryDamageIsRefusedAndRestoredFromTheLockedCommit(t *testing.T) {
	p, shared := newPair(t)
	intact, dir := p.snapshot(), shared.copyDir()
	shared.release(tree{"lib/one.sbx": granting("moved")})
	outside := repo{t, t.TempDir()}
	replaceByLink := func(name string) func() {
		return func() {
			target := filepath.Join(outside.dir, fmt.Sprint(len(outside.snapshot()), filepath.Base(name)))
			must(t, os.Rename(name, target))
			must(t, os.Symlink(target, name))
		}
	}
	for _, c := range []struct {
		want   string
		damage func()
	}{
		{"is not as sbxc.lock records it", func() { p.write(tree{dir + "/lib/one.sbx": granting("two")}) }},
		{"is not as sbxc.lock records it", func() { p.write(tree{dir + "/base.sbx": granting("one")}) }},
		{"does not have the digest", func() {
			files := map[string][]byte{"base.sbx": []byte(granting("two"))}
			p.write(tree{dir + "/base.sbx": granting("two"), dir + "/sbxc.sum": string(modlock.NewSums(files))})
		}},
		{"is missing", func() { must(t, os.Remove(dir+"/lib/one.sbx")) }},
		{"is missing", func() { must(t, os.RemoveAll(modlock.DataDir)) }},
		{"cannot be read", func() { must(t, os.Remove(dir+"/base.sbx")); must(t, os.Mkdir(dir+"/base.sbx", 0o777)) }},
		{"behind a symbolic link", replaceByLink(dir + "/base.sbx")},
		{"behind a symbolic link", replaceByLink(dir + "/lib")},
		{"behind a symbolic link", replaceByLink(dir)},
	} {
		c.damage()
		before := outside.snapshot()
		p.followAdvice(p.loadFails("a.sbx", c.want))
		p.wantGrants("a.sbx", "one")
		if !maps.Equal(intact, p.snapshot()) || !maps.Equal(before, outside.snapshot()) {
			t.Fatalf("%s: the files differ: %v", c.want, p.snapshot())
		}
	}

	// An added file is never read, and removing it needs no repository.
	must(t, os.RemoveAll(shared.dir))
	p.write(tree{dir + "/added.sbx": granting("added"), "b.sbx": extending(shared.address("added.sbx", "v1"))})
	_ = p.loadFails("b.sbx", `has no file "added.sbx"`)
	_ = p.loadFails(dir+"/added.sbx", "is not as sbxc.lock records it")
	must(t, os.Remove("b.sbx"))
	if p.get(Options{}); !maps.Equal(intact, p.snapshot()) {
		t.Errorf("the added file is left: %v", p.snapshot())
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	for _, name := range []string{modlock.LockName, modlock.DataDir, modlock.ModulesDir} {
		p, _ := newPair(t)
		outside := repo{t, t.TempDir()}
		must(t, os.Rename(name, outside.dir+"/target"))
		must(t, os.Symlink(outside.dir+"/target", name))
		before := outside.snapshot()
		_ = p.getFails(Options{Update: true}, name+" must not be a symbolic link; delete the link")
		err := p.loadFails("a.sbx", name+" must not be a symbolic link; delete the link")
		must(t, os.Remove(name))
		p.followAdvice(err)
		if p.wantGrants("a.sbx", "one"); !maps.Equal(before, outside.snapshot()) {
			t.Errorf("%s: the link's target has changed", name)
		}
	}
}

func TestTheAdviceOnABrokenLockWorks(t *testing.T) {
	p, shared := newPair(t)
	lock := p.snapshot()[modlock.LockName]
	line := lock[strings.LastIndex(lock, "\nmodule"):]
	other := strings.Replace(line, p.locked()[0].Commit, strings.Repeat("0", 40), 1)
	for _, c := range []struct{ broken, want, edited string }{
		{lock + "<<<<<<< ours" + other, "delete its markers", lock},
		{lock + other, "delete one of the two", lock},
		{strings.Replace(lock, "sha256:", "", 1), "delete the line", "version 1\n"},
		{"version 9\n", "delete the file", ""},
		{"", "delete it", ""},
	} {
		p.write(tree{modlock.LockName: c.broken})
		_ = p.getFails(Options{}, c.want)
		err := p.loadFails("a.sbx", c.want)
		if p.write(tree{modlock.LockName: c.edited}); c.edited == "" {
			must(t, os.Remove(modlock.LockName))
		}
		p.followAdvice(err)
		p.wantGrants("a.sbx", "one")
	}
	for want, broken := range map[string]string{
		"no longer has the locked commit": "version 1" + other,
		"do not have the digest":          strings.Replace(lock, p.locked()[0].Digest, modlock.NewSums(nil).Digest(), 1),
	} {
		p.write(tree{modlock.LockName: broken})
		must(t, os.RemoveAll(shared.copyDir()))
		wantError(t, p.getFails(Options{}, want), "run sbxc get --update")
		p.get(Options{Update: true})
		p.wantGrants("a.sbx", "one")
	}
	must(t, os.RemoveAll(modlock.DataDir))
	p.write(tree{modlock.DataDir: "a file"})
	err := p.getFails(Options{}, "move it elsewhere")
	must(t, os.Rename(modlock.DataDir, "elsewhere"))
	p.followAdvice(err)
	p.wantGrants("a.sbx", "one")
}

func TestUpdateMovesOnlyTheNamedPoliciesModules(t *testing.T) {
	p, shared := newPair(t)
	p.write(tree{"b.sbx": extending(shared.address("base.sbx", "main"))})
	p.get(Options{})
	shared.release(tree{"lib/one.sbx": granting("two")})
	if out := p.get(Options{}); out != "" {
		t.Errorf("get without --update said %q", out)
	}
	p.get(Options{Update: true}, "b.sbx")
	p.wantGrants("a.sbx", "one")
	p.wantGrants("b.sbx", "two")
}

func TestAFailureChangesNothing(t *testing.T) {
	p, shared := newPair(t)
	shared.release(tree{"lib/one.sbx": granting("two")})
	p.write(tree{"z.sbx": extending(shared.address("base.sbx", "nope"))})
	_ = p.getFails(Options{Update: true}, "no such tag, branch or commit")
	p.write(tree{"z.sbx": extending("git::https://u:hunter2@example.com/r//b.sbx")})
	if err := p.getFails(Options{Update: true}, "z.sbx:2:14: the URL contains a password"); strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	must(t, os.Remove("z.sbx"))

	busy, err := openStore(p.dir, true)
	must(t, err)
	_ = p.getFails(Options{Update: true}, "another sbxc get")

	// The renames are undone if a later one fails, here because a directory has taken a second lock's place.
	second, err := openStore(t.TempDir(), true)
	must(t, err)
	defer second.close()
	for _, st := range []*store{busy, second} {
		m, err := st.obtain(t.Context(), modlock.Source{URL: shared.url(), Ref: "v1"}, true)
		must(t, err)
		st.used[m.Directory] = true
	}
	must(t, os.MkdirAll(filepath.Join(second.root, modlock.LockName, "x"), 0o777))
	before := p.snapshot()
	wantError(t, install([]*store{busy, second}), "cannot change")
	if busy.close(); !maps.Equal(before, p.snapshot()) || len(repo{t, second.root}.snapshot()) != 3 {
		t.Errorf("the failed installation left %v", p.snapshot())
	}
	p.get(Options{Update: true})
	p.wantGrants("a.sbx", "two")
}

func TestPruningKeepsWhatOtherPoliciesUse(t *testing.T) {
	p, shared := newPair(t)
	outer := newRepo(t, tree{"o.sbx": extending(shared.address("base.sbx", "main"))})
	p.write(tree{"other/b.sbx": extending(outer.address("o.sbx", "v1"))})
	p.get(Options{}, "other")
	p.wantModules(3)

	// What a damaged copy or a broken file uses is unknown.
	must(t, os.Remove(outer.copyDir()+"/o.sbx"))
	p.get(Options{}, "a.sbx")
	p.wantModules(3)
	p.get(Options{})
	p.write(tree{"other/b.sbx": "policy {" + extending(outer.address("o.sbx", "v1"))})
	p.get(Options{}, "a.sbx")
	p.wantModules(3)
	_ = p.getFails(Options{}, "b.sbx:1")

	p.write(tree{"other/b.sbx": "policy {", ".sbx/modules/NOTES": "mine", ".sbx/modules/.staging-OLD/x": ""})
	p.get(Options{}, "a.sbx")
	must(t, os.Remove(".sbx/modules/NOTES"))
	p.wantModules(1)
	p.wantGrants("a.sbx", "one")
}

func TestAddressesThatDependOnVariables(t *testing.T) {
	p, shared := newPair(t)
	versioned := newRepo(t, tree{"v.sbx": granting("v")})
	p.write(tree{"b.sbx": "variable \"ref\" {}\nvariable \"other\" {}\nlocals { url = \"" + versioned.url() + "\" }\n" + extending("git::${local.url}//v.sbx?ref=${var.ref}")})
	_ = p.getFails(Options{}, "var.ref has no value")
	_ = p.getFails(withVar("reff", "v1"), `"reff", which none of the files declares`)
	p.get(withVar("ref", "v1"))
	if out := p.get(withVar("ref", "main")); !strings.Contains(out, "which b.sbx may use; to remove it, delete its line") {
		t.Errorf("get said %q", out)
	}
	p.wantModules(3)

	// The doubt covers only that repository.
	p.write(tree{"a.sbx": granting("a")})
	if out := p.get(Options{}, "a.sbx"); !strings.Contains(out, "removed "+shared.url()) {
		t.Errorf("get said %q", out)
	}
	p.wantModules(2)
	p.write(tree{modlock.LockName: string(modlock.Format(p.locked()[:1]))})
	p.get(withVar("ref", "main"))
	p.wantModules(1)
}

func TestWrittenAddressesAreFoundInPoliciesThatDoNotLoad(t *testing.T) {
	p, shared := newProject(t), newRepo(t, tree{"base.sbx": granting("one")})
	p.write(tree{"a.sbx": fmt.Sprintf(`variable "unset" {}
locals { parents = [var.unset == "a" ? %q : %q] }
policy "a" {
  extends = concat(local.parents, [{ policy = %q, vars = { x = var.unset } }, "std/${var.unset}"])
  typo = 1
}`, shared.address("base.sbx", "v1"), shared.address("base.sbx", "main"), shared.address("base.sbx", "HEAD"))})
	p.get(Options{})
	p.wantModules(3)
}

func TestOutsideARepositoryTheLockLiesBesideTheFile(t *testing.T) {
	p, shared := newProject(t), newRepo(t, tree{"base.sbx": granting("one")})
	must(t, os.RemoveAll(".git"))
	if _, inRepository := modlock.Root(p.dir); inRepository {
		t.Skip("the temporary directory is in a repository")
	}
	p.write(tree{"a.sbx": extending("./sub/b.sbx"), "sub/b.sbx": extending(shared.address("base.sbx", "v1"))})
	p.followAdvice(p.loadFails("a.sbx", "is not in sbxc.lock"))
	p.wantGrants("a.sbx", "one")
	p.wantModules(0)
	repo{t, p.dir + "/sub"}.wantModules(1)
}

func TestAParentInASubmoduleUsesThatRepositorysLock(t *testing.T) {
	sub, shared := newPair(t)
	sub.release(nil)
	p := newProject(t)
	p.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", sub.dir, "vendor")
	p.write(tree{"tool.sbx": extending("./vendor/a.sbx")})
	shared.release(tree{"lib/one.sbx": granting("two")})
	p.get(Options{Update: true})
	p.wantModules(0)
	p.wantGrants("tool.sbx", "one")

	must(t, os.RemoveAll("vendor/.sbx"))
	p.followAdvice(p.getFails(Options{}, "run sbxc get vendor"))
	p.wantGrants("tool.sbx", "one")
	must(t, os.RemoveAll("vendor/.sbx"))
	p.followAdvice(p.loadFails("tool.sbx", "is missing"))
	p.wantGrants("tool.sbx", "one")
}

func TestTwoBranchesUpdatesMerge(t *testing.T) {
	p, shared := newPair(t)
	p.write(tree{"b.sbx": extending(shared.address("base.sbx", "main"))})
	p.get(Options{})
	p.release(nil)
	shared.release(tree{"lib/one.sbx": granting("two")})
	for _, name := range []string{"a", "b"} {
		p.git("checkout", "-q", "-b", name, "main")
		p.get(Options{Update: true}, name+".sbx")
		p.release(nil)
	}
	p.git("merge", "-q", "-m", "merge", "a")
	p.wantGrants("a.sbx", "two")
	p.wantGrants("b.sbx", "two")
}

// BenchmarkLoadThousand loads 1,000 policies that share a parent: in a module of 200 files, and beside them.
func BenchmarkLoadThousand(b *testing.B) {
	files := tree{"base.sbx": granting("one")}
	for i := range 199 {
		files[fmt.Sprintf("other/%d.sbx", i)] = granting("other")
	}
	p, shared := newProject(b), newRepo(b, files)
	p.write(tree{"base.sbx": granting("one")})
	for _, kind := range [][2]string{{"vendored", shared.address("base.sbx", "v1")}, {"local", "../base.sbx"}} {
		for i := range 1000 {
			p.write(tree{fmt.Sprintf("%s/%d.sbx", kind[0], i): extending(kind[1])})
		}
		p.get(Options{})
		refs, err := sbxfile.Find(kind[:1])
		must(b, err)
		b.Run(kind[0], func(b *testing.B) {
			for b.Loop() {
				if _, failures := sbxfile.LoadAll(refs, lang.Options{}); len(failures) > 0 {
					b.Fatal(failures[0].Err)
				}
			}
		})
	}
}
