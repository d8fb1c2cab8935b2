package compat

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// The paths and the address are the same in every test, and in every recording. The
// name of a state directory depends on the workspace's path, and a signed bundle
// cannot be edited to name another port.
const (
	home       = "/home/user"
	dataDir    = "~/.local/state/sbxc"
	apiAddress = "127.0.0.1:8080"
	apiToken   = "made-up-token"
)

// prepareMachine moves the box's home directory to /home/user, and starts the server
// that the policies grant. It must run under netlab, in namespaces of the test's own.
func prepareMachine(t *testing.T, b *lab.Box) {
	t.Helper()
	lab.Check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	b.Mkdir(filepath.Join(b.Base, "homes/user/project"))
	lab.Check(t, unix.Mount(filepath.Join(b.Base, "homes"), "/home", "", unix.MS_BIND, ""))
	b.Home, b.Workspace = home, home+"/project"
	b.Env = append(b.Env, "HOME="+home, "USER=ci", "API_TOKEN="+apiToken)

	listener, err := net.Listen("tcp", apiAddress)
	lab.Check(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Method, r.URL.Path, "authorised:", r.Header.Get("Authorization") == "Bearer "+apiToken)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
}

// copyIn copies a directory of testdata into the box, as files of the box's user.
func copyIn(b *lab.Box, from, to string) {
	b.T.Helper()
	source := os.DirFS(from)
	lab.Check(b.T, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, name)
		b.Write(filepath.Join(b.Path(to), name), string(content))
		return err
	}))
}

// commit makes the workspace a git repository whose HEAD holds one file.
func commit(b *lab.Box, name, content string) {
	b.T.Helper()
	b.Write(name, content)
	b.Host("git init -q; git add " + name + "; git -c user.name=ci -c user.email=ci@example.com commit -qm base")
}
