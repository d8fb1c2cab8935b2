package bundle_test

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/output/inspect"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// FuzzRead splices bytes into one file of a bundle, with SHA256SUMS forged to
// match. What loads must not break the commands that take a bundle.
func FuzzRead(f *testing.F) {
	source, err := lang.Load("../../testdata/policies/coding-agent.sbx", lang.Options{})
	must(f, err)
	seed, err := compile.Compile(source.Policies[0])
	must(f, err)
	original, err := seed.Files()
	must(f, err)
	names := slices.Sorted(maps.Keys(original))
	for i, name := range names {
		f.Add(uint8(i), uint16(0), uint16(0), []byte{})
		f.Add(uint8(i), uint16(0), uint16(65535), []byte("null"))
		for _, key := range []string{`"hosts"`, `"ports"`, `"path"`, `"quotas"`, `"own"`, `"first"`} {
			if at := bytes.Index(original[name], []byte(key)); at >= 0 {
				f.Add(uint8(i), uint16(at), uint16(0), []byte(key+`: null, `))
				f.Add(uint8(i), uint16(at+len(key)+3), uint16(1), []byte("*"))
			}
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, at, cut uint16, insert []byte) {
		files, name := maps.Clone(original), names[int(file)%len(names)]
		from := min(int(at), len(files[name]))
		files[name] = slices.Concat(files[name][:from], insert, files[name][min(from+int(cut), len(files[name])):])
		b, err := bundle.LoadForged(files)
		if err != nil {
			return
		}
		must(t, inspect.Write(io.Discard, b, bundle.AMD64))
		must(t, inspect.Write(io.Discard, b, bundle.ARM64))
		if name != "manifest.json" {
			return
		}
		p := b.Manifest.Policy
		policy.Arrange(policy.AssumedLayout(), b.Manifest.Files.Mounts, b.Manifest.Files.Guards)
		decider := p.Decider(policy.AssumedLayout())
		for _, text := range []string{"write ./a/.env", "exec git", "GET https://api.example.com/v1", "connect 10.0.0.1:22", "env CI", "syscall clone"} {
			access, err := policy.ParseAccess(text)
			must(t, err)
			decider.Decide(access)
		}
		_, err = compile.ForLaunch(p)
		must(t, err)
	})
}
