package test

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const (
	gitProject  = anyNetwork + `extends = ["std/git"]` + "\n" + `paths { write = ["./"] }` + "\n"
	pushABranch = "cd repo; git commit -q --allow-empty -m more; git push -q origin HEAD:refs/heads/new"
)

// serverRepository makes ~/served/repo.git, which holds a README.
func serverRepository(b *lab.Box) {
	b.Host(gitIdentity + `git config --global --add safe.directory '*'; git config --global http.receivepack true
		git init -q ~/source; cd ~/source; echo cloned > README; git add .; git commit -qm first; git clone -q --bare . ~/served/repo.git`)
}

func TestGitClonesAndCannotPush(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		serverRepository(b)
		backend := &cgi.Handler{
			Path: lab.Program(t, "git"), Args: []string{"http-backend"},
			Env: []string{"HOME=" + b.Home, "GIT_PROJECT_ROOT=" + b.Path("~/served"), "GIT_HTTP_EXPORT_ALL=1"},
		}
		site := netlab.NewSite(b, "git.example.com", netlab.TLS, http.HandlerFunc(backend.ServeHTTP))
		cloning := gitProject + site.Egress("clone", `methods = ["GET"]`) + site.Egress("pack", "methods = [\"POST\"]\npaths = [\"/**/git-upload-pack\"]")
		online(b, cloning, site.Flags, "git clone -q %s/repo.git; cat repo/README", site.URL).Prints("cloned\n").Quiet()
		online(b, cloning, site.Flags, pushABranch).Fails().Says("sbxc: denied: POST " + site.URL + "/repo.git/git-receive-pack")
		if b.Exists("~/served/repo.git/refs/heads/new") {
			t.Error("the push arrived")
		}
		online(b, gitProject+site.Egress("all", `methods = ["GET", "POST"]`), site.Flags, pushABranch).Exits(0)
		if !b.Exists("~/served/repo.git/refs/heads/new") {
			t.Error("the granted push did not arrive")
		}
	})
}

// serveGitOverSSH answers any command with git upload-pack, and returns the port and the host's key.
func serveGitOverSSH(t *testing.T, b *lab.Box) (uint16, string) {
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	lab.Check(t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	return netlab.ServeTCP(t, func(conn *net.TCPConn) {
		_, sessions, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for session := range sessions {
			channel, requests, _ := session.Accept()
			for request := range requests {
				if _ = request.Reply(true, nil); request.Type != "exec" {
					continue
				}
				cmd := b.Command("git", "upload-pack", b.Path("~/served/repo.git"))
				input, _ := cmd.StdinPipe()
				go func() { _, _ = io.Copy(input, channel) }()
				if cmd.Stdout = channel; cmd.Run() == nil {
					_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
				}
				channel.Close()
			}
		}
	}), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
}

func TestGitClonesOverSSH(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		serverRepository(b)
		port, key := serveGitOverSSH(t, b)
		b.Write("~/.ssh/known_hosts", fmt.Sprintf("[git.example.com]:%d %s\n", port, key))
		body := anyNetwork + "paths {\nwrite = [\"./\"]\nread = [\"~/.ssh/known_hosts\"]\n}\n"
		site := netlab.Site{Host: "git.example.com", Port: port}
		flags := []string{"--resolve", "git.example.com=127.0.0.1"}
		const clone = "git clone -q ssh://git@git.example.com:%d/repo.git; cat repo/README"
		online(b, body+site.Egress("git", ""), flags, clone, port).Fails().Says(`protocol = "tcp" allows anything`)
		online(b, body+site.Egress("git", `protocol = "tcp"`), flags, clone, port).Prints("cloned\n").Quiet()
	})
}
