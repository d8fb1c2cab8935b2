package signing_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/compile/bundle/signing"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

const principal = "release@example.com"

// desk is a working directory that holds a bundle, "b", and keys.
type desk struct{ *testing.T }

func newDesk(t *testing.T) desk {
	t.Chdir(t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	d := desk{t}
	d.compile("x")
	return d
}

func (d desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d desk) compile(name string) {
	b, err := compile.Compile(&policy.Policy{Name: name, Isolation: policy.Process})
	d.must(err)
	d.must(b.Write("b"))
}

func (d desk) read(path string) string {
	text, err := os.ReadFile(path)
	d.must(err)
	return string(text)
}

func (d desk) run(program string, args ...string) {
	d.Helper()
	if out, err := exec.Command(lab.Program(d, program), args...).CombinedOutput(); err != nil {
		d.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}

func (d desk) key(name, kind, passphrase string) {
	args := []string{"-q", "-f", name, "-t", kind, "-N", passphrase}
	if kind == "rsa" {
		args = append(args, "-b", "2048")
	}
	d.run("ssh-keygen", args...)
}

func (d desk) sign(keyFile, passphrase string) error {
	b, err := bundle.Read("b")
	d.must(err)
	key, err := signing.OpenKey(keyFile, func() ([]byte, error) { return []byte(passphrase), nil })
	if err != nil {
		return err
	}
	defer key.Close()
	signature, err := signing.Sign(b, key.Signer)
	d.must(err)
	return bundle.WriteSignature("b", signature)
}

func (d desk) signWithOpenSSH(keyFile, namespace string) {
	_ = os.Remove("b/SHA256SUMS.sig")
	d.run("ssh-keygen", "-Y", "sign", "-f", keyFile, "-n", namespace, "b/SHA256SUMS")
}

// verify returns our answer, having checked that ssh-keygen gives the same.
func (d desk) verify(allowed string) error {
	d.Helper()
	d.must(os.WriteFile("allowed", []byte(allowed), 0o600))
	b, err := bundle.Read("b")
	d.must(err)
	signers, err := signing.ReadSigners("allowed")
	if err == nil {
		_, err = signing.Verify(b, signers)
	}
	peer := exec.Command(lab.Program(d, "ssh-keygen"), "-Y", "verify", "-f", "allowed", "-I", principal, "-n", "sbxc", "-s", "b/SHA256SUMS.sig")
	peer.Stdin = strings.NewReader(d.read("b/SHA256SUMS"))
	if out, theirs := peer.CombinedOutput(); (theirs == nil) != (err == nil) {
		d.Errorf("with %s\nwe say %v, and ssh-keygen says %s", allowed, err, out)
	}
	return err
}

func (d desk) startAgent() {
	socket := filepath.Join(d.TempDir(), "s")
	agent := exec.Command(lab.Program(d, "ssh-agent"), "-D", "-a", socket)
	d.must(agent.Start())
	d.Cleanup(func() { _ = agent.Process.Kill(); _ = agent.Wait() })
	d.Setenv("SSH_AUTH_SOCK", socket)
	for range 500 {
		// 1 is an agent that answers and is empty.
		var exit *exec.ExitError
		if errors.As(exec.Command("ssh-add", "-l").Run(), &exit) && exit.ExitCode() == 1 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	d.Fatal("ssh-agent did not start")
}

func (d desk) refuses(err error, words string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		d.Errorf("got %v, want an error with %q", err, words)
	}
}

func TestBothWays(t *testing.T) {
	d := newDesk(t)
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		d.key(kind, kind, "")
		allowed := principal + " " + d.read(kind+".pub")
		d.must(d.sign(kind, ""))
		d.must(d.verify(allowed))
		d.signWithOpenSSH(kind, "sbxc")
		d.must(d.verify(allowed))
	}
}

func TestAllowedSigners(t *testing.T) {
	d := newDesk(t)
	d.key("key", "ed25519", "")
	d.key("other", "ed25519", "")
	d.must(d.sign("key", ""))
	keys := strings.NewReplacer("NAME", principal, "KEY", strings.TrimSpace(d.read("key.pub")), "OTHER", strings.TrimSpace(d.read("other.pub")))
	for text, refusal := range map[string]string{
		"# a comment\n\nNAME OTHER\na@example.com,NAME KEY\n": "",
		`"NAME" KEY`:                             "",
		`*@example.com namespaces="git,sb*" KEY`: "",
		`NAME Valid-After="20200101",valid-before="29990101120000Z" KEY`: "",
		"NAME valid-before=\"20200101\" KEY\nNAME KEY":                   "",
		"":                                    "does not list",
		"NAME OTHER":                          "does not list",
		"NAME cert-authority KEY":             "does not list",
		`NAME namespaces="git" KEY`:           "may not sign",
		`NAME namespaces="*,!sbxc" KEY`:       "may not sign",
		`NAME valid-before="20200101" KEY`:    "expired",
		`NAME valid-after="299901011200" KEY`: "not valid until",
		`NAME valid-after="soon" KEY`:         "allowed:1: \"soon\" is not a time",
		`NAME restrict KEY`:                   "unknown option",
		`KEY`:                                 "write a name and then a public key",
	} {
		if err := d.verify(keys.Replace(text)); refusal == "" {
			d.must(err)
		} else {
			d.refuses(err, refusal)
		}
	}
}

func TestSignatureCoversWhatWasLoaded(t *testing.T) {
	d := newDesk(t)
	d.key("key", "ed25519", "")
	allowed := principal + " " + d.read("key.pub")
	d.refuses(d.verify(allowed), "no signature")
	d.signWithOpenSSH("key", "git")
	d.refuses(d.verify(allowed), `namespace "git"`)

	d.must(d.sign("key", ""))
	signature := d.read("b/SHA256SUMS.sig")
	d.compile("x")
	d.must(d.verify(allowed))

	d.compile("wider")
	d.refuses(d.verify(allowed), "no signature")
	d.must(bundle.WriteSignature("b", []byte(signature)))
	d.refuses(d.verify(allowed), "changed after it was signed")

	// Putting the signed bundle back after the load vouches for nothing.
	loaded, err := bundle.Read("b")
	d.must(err)
	d.compile("x")
	d.must(bundle.WriteSignature("b", []byte(signature)))
	signers, err := signing.ReadSigners("allowed")
	d.must(err)
	if _, err := signing.Verify(loaded, signers); !errors.Is(err, signing.ErrUntrusted) {
		t.Errorf("got %v", err)
	}

	d.must(bundle.WriteSignature("b", bytes.Repeat([]byte("x"), 100)))
	d.refuses(d.verify(allowed), "cannot be read")
}

func TestPassphraseAndAgent(t *testing.T) {
	d := newDesk(t)
	d.key("key", "ed25519", "")
	allowed := principal + " " + d.read("key.pub")
	d.refuses(d.sign("key.pub", ""), "SSH_AUTH_SOCK is not set")
	d.refuses(d.sign("b/SHA256SUMS", ""), "not an SSH key")
	d.startAgent()
	d.refuses(d.sign("key.pub", ""), "add it with ssh-add")
	d.run("ssh-add", "key")
	d.must(d.sign("key.pub", ""))
	d.must(d.verify(allowed))

	d.run("ssh-keygen", "-p", "-a", "1", "-f", "key", "-N", "open sesame")
	d.must(d.sign("key", "the agent has it"))
	d.run("ssh-add", "-D")
	d.refuses(d.sign("key", "wrong"), "password incorrect")
	d.must(d.sign("key", "open sesame"))
	d.must(d.verify(allowed))
}

func TestCertificates(t *testing.T) {
	d := newDesk(t)
	d.key("ca", "ed25519", "")
	d.key("key", "rsa", "")
	allowed := "*@example.com cert-authority " + d.read("ca.pub")
	certify := func(args ...string) {
		d.run("ssh-keygen", append(append([]string{"-q", "-s", "ca", "-I", "test"}, args...), "key.pub")...)
		d.signWithOpenSSH("key-cert.pub", "sbxc")
	}
	certify("-n", "someone@example.org")
	d.refuses(d.verify(allowed), "needs a user certificate")
	certify("-n", principal, "-h")
	d.refuses(d.verify(allowed), "needs a user certificate")
	certify("-n", principal, "-V", "20200101:20200102")
	d.refuses(d.verify(allowed), "expired")
	certify("-n", principal)
	d.must(d.verify(allowed))
	d.refuses(d.verify(principal+" "+d.read("ca.pub")), "does not list")

	d.startAgent()
	d.run("ssh-add", "key")
	d.must(d.sign("key-cert.pub", ""))
	d.must(d.verify(allowed))
}
