package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sbxc/sbxc/internal/session/control"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	sessionsDir = "~/.local/state/sbxc/sessions"
	fiveMinutes = `quota { timeout = "5m" }` + "\n"
)

// namedSession is a session that sbxc start began.
type namedSession struct {
	b    *lab.Box
	name string
}

func startSession(b *lab.Box, body string, flags ...string) namedSession {
	b.T.Helper()
	name := strings.TrimSpace(b.Sbxc(append([]string{"start", b.Policy(body)}, flags...)...).Exits(0).Stdout)
	b.T.Cleanup(func() { b.Sbxc("stop", name) })
	return namedSession{b, name}
}

func (s namedSession) command(script string, flags ...string) *exec.Cmd {
	return s.b.Command(lab.Sbxc(s.b.T), append(append([]string{"exec", s.name}, flags...), "--", "sh", "-c", script)...)
}

func (s namedSession) shell(script string, flags ...string) lab.Outcome {
	s.b.T.Helper()
	return s.b.Finish(s.command(script, flags...))
}

func listSessions(b *lab.Box) []control.Description {
	b.T.Helper()
	var listing struct{ Sessions []control.Description }
	lab.Check(b.T, json.Unmarshal([]byte(b.Sbxc("ps", "--json").Exits(0).Stdout), &listing))
	return listing.Sessions
}

func TestExecRunsCommandsInOneSandbox(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// The socket's path is longer than sun_path.
		b.Env = append(b.Env, "XDG_STATE_HOME="+b.Path("~/"+strings.Repeat("long/", 30)))
		b.Mkdir("sub")
		b.Sbxc("ps").Exits(0).Hides("dev")
		s := startSession(b, sessionPolicy+fiveMinutes, "--name", "dev", "--tenant", "acme")
		b.Sbxc("start", b.Policy(sessionPolicy), "--name", "dev").Exits(125).Says("sbxc stop dev")
		b.Sbxc("ps").Shows("dev").Shows("acme").Shows(b.Workspace).Shows(" 4m ")

		s.shell("echo kept >/tmp/a; sleep 100 & echo $! >/tmp/pid").Prints("")
		s.shell("sleep 100", "--timeout", "50ms").Exits(124).Says("sbxc: stopped: ")
		s.shell("kill -0 $(cat /tmp/pid) && cat /tmp/a; echo err >&2; exit 3").Exits(3).Shows("kept").Says("err")
		s.shell(`echo $N ${PWD##*/}`, "--cwd", "sub", "--env", "N=a=\xff", "--label", "step=7").Prints("a=\xff sub\n")
		s.shell("kill -USR1 $$").Exits(128 + int(syscall.SIGUSR1))
		s.shell("true", "--cwd", "absent").Exits(125).Says("cannot start in")
		b.Sbxc("exec", "dev", "--", "absent").Exits(127)
		if got, want := s.shell("exec 2>/dev/null; echo >.env").Fails().Stderr, b.Shell(sessionPolicy, "exec 2>/dev/null; echo >.env").Says("sbxc: denied: ").Stderr; got != want {
			t.Errorf("exec says %q, and run says %q", got, want)
		}

		exec := lab.Sbxc(t) + " exec dev -- "
		b.Host("head -c 3000000 /dev/urandom >big; " + exec + "cat <big | cmp - big")
		if got := b.Host(exec + "sh -c 'for i in 1 3; do echo $i; echo $((i+1)) >&2; done' 2>&1; (" + exec + "yes || echo $? >status) | head -1; cat status"); got != "1\n2\n3\n4\ny\n141\n" {
			t.Errorf("merged streams and a closed pipe give %q", got)
		}

		for script, problem := range map[string]string{"echo lost >/dev/full": "cannot write", "yes >/dev/full": "cannot write", "cat </": "cannot read"} {
			b.Finish(b.Command("sh", "-c", exec+script)).Exits(125).Says(problem)
		}

		b.Sbxc("stop", "dev").Prints("")
		s.shell("true").Exits(125).Says("no session named dev")
		b.Sbxc("stop", "dev").Exits(2)
		b.Sbxc("audit", "show", "--label", "step=7").Shows("completed")
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestExecPassesSignalsOn(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		s := startSession(b, sessionPolicy+fiveMinutes)
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
			live := startLive(b, s.command(fmt.Sprintf("trap 'echo caught; exit 7' %d; echo ready; while :; do sleep 0.02; done", signal)))
			live.await("ready")
			lab.Check(t, live.cmd.Process.Signal(signal))
			live.ends(7, "caught")
		}

		// A reader that has stalled does not keep exec from ending.
		stalled := s.command("touch flooding; exec yes")
		_, err := stalled.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, stalled.Start())
		lab.Await(t, "the command runs", func() bool { return b.Exists("flooding") })
		lab.Check(t, stalled.Process.Signal(syscall.SIGTERM))
		if _ = stalled.Wait(); stalled.ProcessState.ExitCode() != 143 {
			t.Errorf("exec ended with %v", stalled.ProcessState)
		}

		killed := startLive(b, s.command("sleep 100 & echo $! >/tmp/pid; echo ready; wait"))
		killed.await("ready")
		s.shell("kill -0 $(cat /tmp/pid)").Exits(0)
		lab.Check(t, killed.cmd.Process.Kill())
		lab.Await(t, "the command is cancelled", func() bool { return s.shell("kill -0 $(cat /tmp/pid)").Exit == 1 })

		stopped := startLive(b, s.command("echo ready; sleep 100"))
		stopped.await("ready")
		b.Sbxc("stop", s.name).Exits(0)
		stopped.ends(137, "sbxc: stopped: the session was closed")
	})
}

func TestExecOnATerminal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		startSession(b, longTimeout+`env { set = { PS1 = "inside>" } }`, "--name", "dev")
		s := startShell(b, longTimeout)
		s.typeKeys("alias box='"+lab.Sbxc(t)+" exec dev --'\n", "host>")
		s.typeKeys("before=$(stty -g); box bash --norc --noediting\n", "inside>")
		s.typeKeys(upperCaseEcho+"\n", "UP")
		s.typeKeys(ctrlZ, "Stopped", "inside>")
		s.typeKeys("fg\n", "python3")
		s.typeKeys("again\n", "AGAIN")
		s.typeKeys(ctrlC, "KeyboardInterrupt", "inside>")
		s.typeKeys(`stty size; sh -c 'trap "stty size; exit" WINCH; echo $((6*7)); sleep 60 & wait'`+"\n", "24 80", "42")
		lab.Check(t, pty.Setsize(s.in, &pty.Winsize{Rows: 40, Cols: 120}))
		s.expect("40 120", "inside>")
		s.typeKeys("exit 3\n", "host>")
		s.typeKeys(`echo status $?; [ "$before" = "$(stty -g)" ] && echo same $((6*7))`+"\n", "status 3", "same 42", "host>")

		// With its output in a pipe the command gets no terminal.
		s.typeKeys("box "+upperCaseEcho+" | cat\n", "UP")
		s.typeKeys(ctrlZ, "Stopped", "host>")
		s.typeKeys("bg\n", "host>")
		s.typeKeys("echo mine $((6*7))\n", "mine 42", "host>")
		s.typeKeys("fg\n", "python3")
		s.typeKeys("later\n", "LATER")
		s.typeKeys(ctrlC, "KeyboardInterrupt", "host>")
		s.expectAbsent("ECHO MINE")
	})
}

func TestStartSaysWhyItFailsAndHoldsNoStream(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Sbxc("start", b.Policy("nonsense = 1")).Exits(125).Says("nonsense")
		b.Sbxc("start", b.Policy(sessionPolicy), "--workspace", b.Home, "--name", "dev").Exits(125).Says("--allow-home")
		b.Sbxc("start", b.Policy(sessionPolicy), "--name", "../x").Exits(125).Says("cannot name a session")

		reader, writer, err := os.Pipe()
		lab.Check(t, err)
		defer reader.Close()
		start := b.Command(lab.Sbxc(t), "start", b.Policy(sessionPolicy+fiveMinutes), "--name", "dev")
		start.Stdin, start.ExtraFiles = writer, []*os.File{writer, nil, writer}
		b.Finish(start).Prints("dev\n")
		defer b.Sbxc("stop", "dev")
		writer.Close()
		lab.Check(t, reader.SetReadDeadline(time.Now().Add(time.Minute)))
		_, err = io.ReadAll(reader)
		lab.Check(t, err)
		b.Sbxc("exec", "dev", "--", "true").Exits(0)
	})
}

func TestASessionEndsAtItsTimeoutOrWithItsSupervisor(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		startSession(b, sessionPolicy+`quota { timeout = "300ms" }`, "--name", "dev")
		lab.Await(t, "the session has ended", func() bool { return !b.Exists(sessionsDir + "/dev") })

		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			live := startLive(b, startSession(b, sessionPolicy+fiveMinutes, "--name", "dev").command("echo ready; sleep 100"))
			live.await("ready")
			lab.Check(t, syscall.Kill(listSessions(b)[0].PID, signal))
			if signal == syscall.SIGKILL {
				live.ends(125, "supervisor has gone")
			} else {
				live.ends(137, "sbxc: stopped: ")
			}
			lab.Await(t, "the name is cleared", func() bool { return len(listSessions(b)) == 0 && !b.Exists(sessionsDir+"/dev") })
		}
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestSessionsPublishFreePorts(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	const body = `capabilities = ["network_write", "spawn_process"]` + "\nnetwork { listen = [3000] }\n" + fiveMinutes
	first := startSession(b, body, "--free-ports")
	startSession(b, body, "--free-ports")
	live := startLive(b, first.command(`python3 -uc 'import socket; s = socket.create_server(("", 3000)); print("ready"); s.accept()[0].send(b"hello")'`))
	live.await("ready")
	sessions := listSessions(b)
	conn, err := net.Dial("tcp", sessions[0].Ports[3000])
	lab.Check(t, err)
	defer conn.Close()
	if got, _ := io.ReadAll(conn); string(got) != "hello" || sessions[0].Ports[3000] == sessions[1].Ports[3000] {
		t.Errorf("got %q from the first of %+v", got, sessions)
	}
}

// sayHello greets the socket that its argument names, and prints the answer.
const sayHello = `import socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect(sys.argv[1])
try:
    s.send(b'{"jsonrpc": "2.0", "id": 1, "method": "hello", "params": {"version": 1}}\n')
except BrokenPipeError:
    pass
print(s.recv(4096).decode())`

func TestNoGrantOpensTheControlSocket(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Env = append(b.Env, "XDG_STATE_HOME="+b.Path("~/data"))
		startSession(b, sessionPolicy+fiveMinutes, "--name", "dev")
		socket := b.Path("~/data/sbxc/sessions/dev/socket")
		b.Finish(b.Command("/usr/bin/python3", "-c", sayHello, socket)).Shows(`"result"`)

		const capabilities = `capabilities = ["full_file", "network_write"]` + "\n"
		directory, itself := `paths { write = ["~/data"] }`+"\n", fmt.Sprintf("network { sockets = [%q] }\n", socket)
		for _, grants := range []string{directory, `paths { write = ["~/data/sbxc/sessions"] }`, itself, directory + itself} {
			if o := b.Run(capabilities+grants, "python3", "-c", sayHello, socket).Hides("jsonrpc"); o.Exit == 0 {
				t.Errorf("the socket is open under %s", grants)
			}
		}

		// A run that has another state directory does not guard this one.
		other := b.Sandboxed(capabilities+itself, nil, "python3", "-c", sayHello, socket)
		other.Env = append(other.Env, "XDG_STATE_HOME="+b.Path("~/other"))
		b.Finish(other).Shows("takes no commands from a sandbox").Hides(`"result"`)

		// Root passes the directory's permissions.
		if b.UID != os.Geteuid() {
			out, err := exec.Command("/usr/bin/python3", "-c", sayHello, socket).CombinedOutput()
			if err != nil || !strings.Contains(string(out), "belongs to another user") {
				t.Errorf("another user got %s, %v", out, err)
			}
		}
	})
}

func TestAnInterruptedStartLeavesNoSession(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	const body = sessionPolicy + fiveMinutes + "pool \"one\" {\nsandboxes = 1\nwait = \"5m\"\n}\n"
	startSession(b, body, "--name", "first")
	waiting := startLive(b, b.Command(lab.Sbxc(t), "start", b.Policy(body), "--name", "second"))
	lab.Await(t, "the supervisor waits for the pool", func() bool { return b.Exists(sessionsDir + "/second/socket") })
	lab.Check(t, waiting.cmd.Process.Kill())
	lab.Await(t, "the supervisor gives up", func() bool { return !b.Exists(sessionsDir + "/second") })
}
