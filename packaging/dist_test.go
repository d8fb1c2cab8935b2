//go:build dist

// Package packaging tests what make dist has built.
package packaging

import (
	"debug/elf"
	"debug/macho"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// output runs a command that must succeed, and returns what it prints.
func output(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

func expectText(t *testing.T, what, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %q", what, want)
		}
	}
}

// unpacked returns a directory with the package's files, and its scripts in DEBIAN.
func unpacked(t *testing.T) string {
	packages, err := filepath.Glob("../dist/*.deb")
	if err != nil || len(packages) != 1 {
		t.Fatalf("want one package in dist, have %q; run make test-dist", packages)
	}
	root := filepath.Join(lab.NewBox(t, os.Geteuid() == 0).Base, "root")
	output(t, ".", "dpkg-deb", "--raw-extract", packages[0], root)
	return root
}

// checkExample lints, compiles and runs an example, as root and as an ordinary user.
func checkExample(t *testing.T, sbxc, examples string) {
	t.Run("example", func(t *testing.T) {
		lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
			example, key := filepath.Join(examples, "untrusted-snippet.sbx"), b.Write("~/.ssh/id_ed25519", "the key")
			run := func(args ...string) lab.Outcome { return b.Finish(b.Command(sbxc, args...)) }
			run("lint", example).Exits(0).Shows("cannot")
			run("compile", example, "-o", "snippet").Exits(0)
			run("run", "snippet", "--", "python3", "-c", "print(6 * 7)").Prints("42\n")
			theft := "print(open('" + key + "').read())"
			b.Finish(b.Command("/usr/bin/python3", "-c", theft)).Prints("the key\n")
			run("run", "snippet", "--", "python3", "-c", theft).Fails().Hides("the key")
		})
	})
}

func TestPackage(t *testing.T) {
	root := unpacked(t)
	checkExample(t, root+"/usr/bin/sbxc", root+"/usr/share/doc/sbxc/examples")
	output(t, root, "md5sum", "--check", "DEBIAN/md5sums")
	version := strings.Fields(output(t, root, "usr/bin/sbxc", "--version"))
	expectText(t, "the control file", output(t, root, "cat", "DEBIAN/control"), "\nVersion: "+version[len(version)-1]+"\n", "libseccomp (= ")
	expectText(t, "the copyright file", output(t, root, "cat", "usr/share/doc/sbxc/copyright"),
		"GNU LESSER GENERAL PUBLIC LICENSE", "libseccomp=", "glibc=", "github.com/hashicorp/hcl/v2@", "Mozilla Public License", "The Go Authors")
	expectText(t, "bash's completion", output(t, root, "bash", "-ec", ". usr/share/bash-completion/completions/sbxc; complete -p sbxc"), "sbxc")
	expectText(t, "zsh's completion", output(t, root, "cat", "usr/share/zsh/vendor-completions/_sbxc"), "#compdef sbxc")
	expectText(t, "fish's completion", output(t, root, "cat", "usr/share/fish/vendor_completions.d/sbxc.fish"), "complete -c sbxc")

	page := output(t, root, "env", "LC_ALL=C", "MANWIDTH=120", "man", "--warnings", "-l", "usr/share/man/man1/sbxc.1.gz")
	expectText(t, "the man page", page, "sbxc lint PATH...", "--fail-on SEVERITY", "sbxc audit verify", "sbxc run sandbox.sbx -- ")
	if strings.Contains(page, "troff:") {
		t.Errorf("the man page has formatting errors:\n%s", page)
	}
	if exec.Command(root+"/usr/bin/sbxc", "manpage", "2030-01-01").Run() == nil {
		t.Error("the man page's generator is linked into sbxc")
	}
}

func TestProfileIsInstalledWhereAppArmorCanReadIt(t *testing.T) {
	root := unpacked(t)
	profile := root + "/etc/apparmor.d/sbxc"
	after := func(script, reason string) string {
		output(t, root, "env", "DPKG_ROOT="+root, "DEBIAN/"+script, reason)
		target, _ := os.Readlink(profile)
		return target
	}
	lab.Check(t, os.MkdirAll(root+"/etc/apparmor.d/abi", 0o755))
	if after("postinst", "configure") != "" {
		t.Error("an older AppArmor got the profile")
	}
	lab.Check(t, os.WriteFile(root+"/etc/apparmor.d/abi/4.0", nil, 0o644))
	after("postinst", "configure")
	after("prerm", "upgrade")
	expectText(t, "the profile", output(t, root, "cat", root+after("postinst", "configure")), "profile sbxc /usr/bin/sbxc", "userns,")
	if after("prerm", "remove") != "" {
		t.Error("the profile remains after the package is removed")
	}
	lab.Check(t, os.WriteFile(profile, []byte("their own"), 0o644))
	after("postinst", "configure")
	after("prerm", "remove")
	expectText(t, "the administrator's profile", output(t, root, "cat", profile), "their own")
}

const imageArchive = "sbxc-image-" + runtime.GOARCH + ".tar"

// make test-cluster runs the image.
func TestImage(t *testing.T) {
	dir := t.TempDir()
	output(t, "../dist", "tar", "--extract", "--file", imageArchive, "--directory", dir)
	output(t, dir, "umoci", "unpack", "--rootless", "--image", ".:latest", "bundle")
	root := dir + "/bundle/rootfs"
	output(t, "../dist", "cmp", "sbxc-linux-"+runtime.GOARCH, root+"/usr/bin/sbxc")
	// E2B's client runs every command with bash.
	output(t, root, "ls", "usr/bin/bash", "usr/bin/python3", "etc/ssl/certs/ca-certificates.crt")
	expectText(t, "the configuration", output(t, dir, "cat", "bundle/config.json"), `"sbxc"`, `"HOME=/home/user"`, `"uid": 1000`)
	expectText(t, "the copyright file", output(t, root, "cat", "usr/share/doc/sbxc/copyright"), "libseccomp=", "The Go Authors")
	for _, name := range []string{"hostname", "resolv.conf", "apt/apt.conf.d/99mmdebstrap"} {
		if _, err := os.Lstat(filepath.Join(root, "etc", name)); err == nil {
			t.Errorf("the image has the builder's /etc/%s", name)
		}
	}
}

func TestBuildFromAGitURL(t *testing.T) {
	checkout, err := filepath.Abs("..")
	lab.Check(t, err)
	base := lab.NewBox(t, os.Geteuid() == 0).Base
	output(t, base, "git", "clone", "--quiet", "file://"+checkout, "sbxc")
	output(t, base+"/sbxc", "make", "build")
	checkExample(t, base+"/sbxc/bin/sbxc", base+"/sbxc/examples")
}

func TestBinariesAndChecksums(t *testing.T) {
	linux, slim := "sbxc-linux-"+runtime.GOARCH, "sbxc-run-linux-"+runtime.GOARCH
	expectText(t, "SHA256SUMS", output(t, "../dist", "env", "LC_ALL=C", "sha256sum", "--check", "SHA256SUMS"),
		linux+": OK", slim+": OK", "sbxc-darwin-amd64: OK", "sbxc-darwin-arm64: OK", ".deb: OK", "NOTICES: OK", "source.tar.gz: OK", imageArchive+": OK")
	for _, name := range []string{linux, slim} {
		binary, err := elf.Open("../dist/" + name)
		lab.Check(t, err)
		defer binary.Close()
		if binary.Section(".interp") != nil || binary.Section(".dynamic") != nil {
			t.Errorf("%s is not static", name)
		}
	}
	for arch, cpu := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
		binary, err := macho.Open("../dist/sbxc-darwin-" + arch)
		lab.Check(t, err)
		defer binary.Close()
		if binary.Cpu != cpu || binary.Type != macho.TypeExec {
			t.Errorf("the macOS build for %s is a %v for %v", arch, binary.Type, binary.Cpu)
		}
	}
}
