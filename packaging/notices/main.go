// Command notices checks the licence of everything that the release builds link, and prints
// the notices that must be distributed with them. It runs at the top of the checkout, on Debian
// or Ubuntu, whose packages supply the C libraries.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const preface = `
Notices for the software in sbxc
================================

sbxc is under the Apache License 2.0. Its binaries also contain the software below, unchanged.

The source of each Go module is fetched by "go mod download MODULE@VERSION". That includes
those under the Mozilla Public License 2.0, and the Public Suffix List, which is under that
licence too and is compiled into golang.org/x/net/publicsuffix.

The Linux binary links the GNU C Library and libseccomp statically. They are under the GNU
Lesser General Public License 2.1, which lets you change them, link sbxc with your version,
and reverse engineer it to debug that. To do so, install your build of the library, unpack
the source archive of this release, and run "make static". "apt-get source PACKAGE=VERSION"
fetches the source of the versions named below. The macOS binaries link neither.
`

// part is one piece of software, and the files that state its terms.
type part struct {
	name, licence string
	files         []string
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("notices: ", err)
	}
}

func run() error {
	parts, err := goParts()
	if err != nil {
		return err
	}
	libraries, err := cParts()
	if err != nil {
		return err
	}
	var table, texts bytes.Buffer
	for _, p := range slices.Concat(parts, libraries) {
		fmt.Fprintf(&table, "  %-72s %s\n", p.name, p.licence)
		for _, file := range p.files {
			text, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			fmt.Fprintf(&texts, "\n%s\n%s: %s\n%[1]s\n\n%[4]s", strings.Repeat("-", 80), p.name, filepath.Base(file), text)
		}
	}
	_, err = fmt.Printf("%s\n%s%s", preface, &table, &texts)
	return err
}

func output(env []string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}

// linked is a package, as go list describes it.
type linked struct {
	ImportPath, Dir          string
	CgoLDFLAGS, CgoPkgConfig []string
	Module                   *struct {
		Path, Version, Dir string
		Main               bool
	}
}

func linkedPackages() (packages []linked, err error) {
	for _, env := range [][]string{{"GOOS=linux", "CGO_ENABLED=1"}, {"GOOS=darwin", "CGO_ENABLED=0"}} {
		out, err := output(env, "go", "list", "-tags", "netgo,osusergo", "-deps", "-json=ImportPath,Dir,CgoLDFLAGS,CgoPkgConfig,Module", "./cmd/sbxc")
		if err != nil {
			return nil, err
		}
		for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
			var p linked
			if err := decoder.Decode(&p); err != nil {
				return nil, err
			}
			for _, library := range slices.Concat(p.CgoLDFLAGS, p.CgoPkgConfig) {
				if library != "-lpthread" && library != "libseccomp" {
					return nil, fmt.Errorf("%s links %s, which has no notice; add it to cParts", p.ImportPath, library)
				}
			}
			packages = append(packages, p)
		}
	}
	return packages, nil
}

// goParts looks for licences at the top of each module, and in each directory down to a
// linked package, because vendored code and data can have their own.
func goParts() ([]part, error) {
	packages, err := linkedPackages()
	if err != nil {
		return nil, err
	}
	toolchain, err := output(nil, "go", "env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	goVersion, goRoot, _ := strings.Cut(toolchain, "\n")
	dirs := map[string][]string{"the Go standard library " + goVersion: {goRoot}}
	for _, p := range packages {
		switch m := p.Module; {
		case m == nil:
		case m.Main && len(legalFiles(p.Dir)) > 0:
			dirs["data in "+p.ImportPath] = []string{p.Dir}
		case !m.Main:
			name := m.Path + "@" + m.Version
			for dir := p.Dir; len(dir) >= len(m.Dir); dir = filepath.Dir(dir) {
				dirs[name] = append(dirs[name], dir)
			}
		}
	}
	var parts []part
	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		p := part{name: name}
		for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs[name]))) {
			p.files = append(p.files, legalFiles(dir)...)
		}
		if p.licence, err = licenceOf(p.files); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// cParts returns the C libraries that a static link by gcc includes.
func cParts() ([]part, error) {
	const lgpl = "/usr/share/common-licenses/LGPL-2.1"
	gcc, err := output(nil, "gcc", "-dumpversion")
	if err != nil {
		return nil, err
	}
	parts := []part{
		{"libc6-dev", "LGPL-2.1-or-later", []string{lgpl}},
		{"libseccomp-dev", "LGPL-2.1-only", []string{lgpl}},
		{"libgcc-" + gcc + "-dev", "GPL-3.0-or-later WITH GCC-exception-3.1", []string{"/usr/share/common-licenses/GPL-3"}},
	}
	for i := range parts {
		p := &parts[i]
		p.files = slices.Insert(p.files, 0, filepath.Join("/usr/share/doc", p.name, "copyright"))
		if p.name, err = output(nil, "dpkg-query", "-W", "-f", "${source:Package}=${source:Version}", p.name); err != nil {
			return nil, err
		}
	}
	return parts, nil
}
