//go:build linux

package launch

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// This file says what about the choice of workspace may have made a command fail.

func printHint(hint string) {
	if hint != "" {
		fmt.Fprintln(foreground.Stderr, "sbxc: hint:", plain.Line(hint))
	}
}

func reaches(r *runner.Resolution, verb policy.Verb, abs string) bool {
	return r.Decider.Decide(policy.Access{Verb: verb, Path: policy.Path(abs)}).ReachesHost()
}

func subdirectoryHint(r *runner.Resolution) string {
	top := checkoutAround(r.Layout.Workspace)
	// A repository in the home directory holds settings, and is no project.
	if top == "" || policy.Within(r.Layout.Home, top) || !reaches(r, policy.Read, r.Layout.Workspace) || reaches(r, policy.Read, top) {
		return ""
	}
	return fmt.Sprintf("the workspace is a subdirectory of a checkout, whose other files and .git are hidden; "+
		"if the command needs them, pass --workspace %s, where it then starts", top)
}

func ownerHint(r *runner.Resolution) string {
	workspace := r.Layout.Workspace
	var stat unix.Stat_t
	if !reaches(r, policy.Read, workspace) || unix.Stat(workspace, &stat) != nil || int(stat.Uid) == os.Geteuid() {
		return ""
	}
	top := checkoutAround(workspace)
	if needed := neededMode(r); top == "" && stat.Mode&needed == needed {
		return ""
	}
	owner := strconv.Itoa(int(stat.Uid))
	if account, err := user.LookupId(owner); err == nil {
		owner = account.Username
	}
	cause := "so the command may be unable to write there"
	if os.Geteuid() == 0 {
		cause = "and root has no privilege over other users' files in the sandbox"
	}
	if top != "" {
		cause += ", and git trusts the checkout only if safe.directory names it"
	}
	return fmt.Sprintf("the workspace belongs to user %s, %s; run sbxc as that user, or pass --workspace with a copy of your own", owner, cause)
}

// neededMode returns the permissions with which anyone could use the workspace as the policy allows.
func neededMode(r *runner.Resolution) uint32 {
	if reaches(r, policy.Write, r.Layout.Workspace) {
		return unix.S_IRWXO
	}
	return unix.S_IROTH | unix.S_IXOTH
}

// checkoutAround returns the nearest directory that has a .git, or "".
func checkoutAround(dir string) string {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}
