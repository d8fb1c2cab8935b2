package policy

import (
	"path"
	"testing"
)

func TestJoinAgreesWithPathJoin(t *testing.T) {
	paths := []string{"", "/", "//", ".", "..", "a", "a/", "a//", "/a", "/a/", "/a/b", "a/b", "a/./b", "a/../b", "/a/..", "./a", "a/.", ".a/..b"}
	for _, dir := range paths {
		for _, rest := range paths {
			if got, want := join(dir, rest), path.Join(dir, rest); got != want {
				t.Errorf("join(%q, %q) = %q; want %q", dir, rest, got, want)
			}
		}
	}
}
