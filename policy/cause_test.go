package policy_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestCauses(t *testing.T) {
	for _, c := range []struct {
		policy, access string
		cause          policy.Cause
		deniedBy       string
	}{
		{"read ./", "read ./a", policy.CauseGranted, ""},
		{"", "read ./a", policy.CauseUngranted, ""},
		{"programs git", "exec git", policy.CauseGranted, ""},
		{"programs git", "exec curl", policy.CausePrograms, ""},
		{"programs git", "read /usr/bin/curl", policy.CausePrograms, ""},
		{"read ./ | deny **/.env", "read ./.env", policy.CausePathDeny, "paths.deny **/.env"},
		{"write ./ | protect ./a/b", "write ./a/b", policy.CausePathProtect, "paths.protect ./a/b"},
		{"can file_delete | write ./ | protect ./a/b", "delete ./a", policy.CausePinned, "paths.protect ./a/b"},
		{"read ./ | deny **/.env | blank **/.env", "read ./.env", policy.CausePathBlank, "paths.blank **/.env"},
		{"write ./ | approve ./a", "write ./a/b", policy.CauseApproval, ""},
		{"write ./ | git ./", "write ./a/.git/hooks/pre-commit", policy.CausePathGit, "paths.git ./"},
		{"write ./ | git ./", "write ./a/.git/config", policy.CausePathGitContent, "paths.git ./"},
		{"read ./ | git ./", "write ./a/.git/config", policy.CausePathGit, "paths.git ./"},
		{"can file_delete | write ./ | git ./", "delete ./.git/config", policy.CausePathGit, "paths.git ./"},
		{"read ~/", "read ~/.local/state/sbxc/a", policy.CauseImplicitGuard, ""},
		{"egress * | block *.example.com", "GET https://a.example.com/", policy.CauseNetworkDeny, "network.deny *.example.com"},
		{"egress a.example approve", "connect a.example:443", policy.CauseApproval, ""},
		{"egress a.example nats", "publish $SYS.x a.example:443", policy.CauseSubject, ""},
		{"egress a.example nats subjects=a", "publish b a.example:443", policy.CauseUngranted, ""},
		{"egress a.example secret=KEY", "env KEY", policy.CauseSecret, ""},
		{"set A=b", "env A", policy.CauseEnvSet, "env.set A"},
		{"nosyscall @network", "syscall bind", policy.CauseSyscallDeny, "syscalls.deny @network"},
		{"nosyscall bind | syscall io_uring_setup", "syscall bind", policy.CauseIOUring, ""},
	} {
		got := sketch(t, c.policy).Decider(policy.AssumedLayout()).Decide(parsed(t, policy.ParseAccess, c.access)[0])
		if entry := strings.TrimSpace(got.DeniedBy.List + " " + got.DeniedBy.Value); got.Cause != c.cause || entry != c.deniedBy {
			t.Errorf("%s: %s has cause %q and entry %q, want %q and %q", c.policy, c.access, got.Cause, entry, c.cause, c.deniedBy)
		}
	}
}

// Every decision starts as a Decision literal, so reading the source covers paths
// that no table of accesses reaches.
func TestEveryDecisionLiteralSetsACause(t *testing.T) {
	names, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	isNamed := func(e ast.Expr, name string) bool {
		ident, ok := e.(*ast.Ident)
		return ok && ident.Name == name
	}
	setsCause := func(e ast.Expr) bool {
		field, ok := e.(*ast.KeyValueExpr)
		return ok && isNamed(field.Key, "Cause")
	}
	files, literals := token.NewFileSet(), 0
	for _, name := range names {
		file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.CompositeLit); ok && isNamed(literal.Type, "Decision") {
				literals++
				if !slices.ContainsFunc(literal.Elts, setsCause) {
					t.Errorf("%s: a Decision without a Cause", files.Position(literal.Pos()))
				}
			}
		}
	}
	if literals == 0 {
		t.Error("found no Decision literal")
	}
}
