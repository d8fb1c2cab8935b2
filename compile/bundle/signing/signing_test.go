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

// fixture is a working directory that holds a bundle, "b", and keys.
type fixture struct{ *testing.T }

func newFixture(t *testing.T) fixture {
	t.Chdir(t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	f := fixture{t}
	f.compile("x")
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) compile(name string) {
	b, err := compile.Compile(&policy.Policy{Name: name, Isolation: policy.Process})
	f.must(err)
	f.must(b.Write("b"))
}

func (f fixture) read(path string) string {
	text, err := os.ReadFile(path)
	f.must(err)
	return string(text)
}

func (f fixture) run(program string, args ...string) {
	f.Helper()
	if out, err := exec.Command(lab.Program(f, program), args...).CombinedOutput(); err != nil {
		f.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}

func (f fixture) key(name, kind, passphrase string) {
	args := []string{"-q", "-f", name, "-t", kind, "-N", passphrase}
	if kind == "rsa" {
		args = append(args, "-b", "2048")
	}
	f.run("ssh-keygen", args...)
}

func (f fixture) sign(keyFile, passphrase string) error {
	b, err := bundle.Read("b")
	f.must(err)
	key, err := signing.OpenKey(keyFile, func() ([]byte, error) { return []byte(passphrase), nil })
	if err != nil {
		return err
	}
	defer key.Close()
	signature, err := signing.Sign(b, key.Signer)
	f.must(err)
	return bundle.WriteSignature("b", signature)
}

func (f fixture) signWithOpenSSH(keyFile, namespace string) {
	_ = os.Remove("b/SHA256SUMS.sig")
	f.run("ssh-keygen", "-Y", "sign", "-f", keyFile, "-n", namespace, "b/SHA256SUMS")
}

// verify returns the result of Verify, and checks that ssh-keygen agrees.
func (f fixture) verify(allowed string) error {
	f.Helper()
	f.must(os.WriteFile("allowed", []byte(allowed), 0o600))
	b, err := bundle.Read("b")
	f.must(err)
	signers, err := signing.ReadSigners("allowed")
	if err == nil {
		_, err = signing.Verify(b, signers)
	}
	peer := exec.Command(lab.Program(f, "ssh-keygen"), "-Y", "verify", "-f", "allowed", "-I", principal, "-n", "sbxc", "-s", "b/SHA256SUMS.sig")
	peer.Stdin = strings.NewReader(f.read("b/SHA256SUMS"))
	if out, peerErr := peer.CombinedOutput(); (peerErr == nil) != (err == nil) {
		f.Errorf("with %s\nVerify returns %v, and ssh-keygen prints %s", allowed, err, out)
	}
	return err
}

func (f fixture) startAgent() {
	socket := filepath.Join(f.TempDir(), "s")
	agent := exec.Command(lab.Program(f, "ssh-agent"), "-D", "-a", socket)
	f.must(agent.Start())
	f.Cleanup(func() { _ = agent.Process.Kill(); _ = agent.Wait() })
	f.Setenv("SSH_AUTH_SOCK", socket)
	for range 500 {
		// Status 1 means that the agent is running and has no keys.
		var exit *exec.ExitError
		if errors.As(exec.Command("ssh-add", "-l").Run(), &exit) && exit.ExitCode() == 1 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	f.Fatal("ssh-agent did not start")
}

func (f fixture) refuses(err error, want string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestSignaturesInteroperateWithOpenSSH(t *testing.T) {
	f := newFixture(t)
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		f.key(kind, kind, "")
		allowed := principal + " " + f.read(kind+".pub")
		f.must(f.sign(kind, ""))
		f.must(f.verify(allowed))
		f.signWithOpenSSH(kind, "sbxc")
		f.must(f.verify(allowed))
	}
}

func TestAllowedSigners(t *testing.T) {
	f := newFixture(t)
	f.key("key", "ed25519", "")
	f.key("other", "ed25519", "")
	f.must(f.sign("key", ""))
	keys := strings.NewReplacer("NAME", principal, "KEY", strings.TrimSpace(f.read("key.pub")), "OTHER", strings.TrimSpace(f.read("other.pub")))
	for text, refusal := range map[string]string{
		"# a comment\n\nNAME OTHER\na@example.com,NAME KEY\n": "",
		`"NAME" KEY`:                             "",
		`*@example.com namespaces="git,sb*" KEY`: "",
		`NAME Valid-After="20200101",valid-before="29990101120000Z" KEY`: "",
		"NAME valid-before=\"20200101\" KEY\nNAME KEY":                   "",
		"":                                    "does not list",
		"NAME OTHER":                          "does not list",
		"NAME cert-authority KEY":             "does not list",
		`NAME namespaces="sb?c" KEY`:          "",
		`NAME namespaces="sb.c" KEY`:          "may not sign",
		`NAME namespaces="git" KEY`:           "may not sign",
		`NAME namespaces="*,!sbxc" KEY`:       "may not sign",
		`NAME valid-before="20200101" KEY`:    "expired",
		`NAME valid-after="299901011200" KEY`: "not valid until",
		`NAME valid-after="soon" KEY`:         "allowed:1: \"soon\" is not a time",
		`NAME restrict KEY`:                   "unknown option",
		`NAME valid-after="20200101UTC",valid-before="299901011200utc" KEY`: "",
		`NAME valid-before="20200101UTC" KEY`:                               "expired",
		`NAME valid-before="29990101UTCZ" KEY`:                              "is not a time",
		`NAME valid-before="29990101120000.5" KEY`:                          "is not a time",
		`NAME valid-after="19700101Z" KEY`:                                  "is not a time",
		`NAME valid-after="20210101",valid-before="20200101" KEY`:           "must be later",
		`!NAME KEY`:                                            "has no principal",
		`NAME,!NAME KEY`:                                       "has no principal",
		`NAME,!*@example.com KEY`:                              "has no principal",
		`*@example.com,!* KEY`:                                 "has no principal",
		`"" KEY`:                                               "has no principal",
		`*@example.com,!old@example.com KEY`:                   "",
		"!NAME KEY\nNAME KEY":                                  "",
		`a,"b c,NAME" KEY`:                                     "",
		`"NAME KEY`:                                            "write a name",
		`NAME namespaces=git KEY`:                              "may not sign",
		`NAME namespaces="sb""xc" KEY`:                         "double quotes",
		`NAME namespaces="a b,\",sbxc" KEY`:                    "",
		`NAME namespaces="" KEY`:                               "may not sign",
		`NAME namespaces="sbxc", KEY`:                          "unknown option",
		`NAME ,namespaces="sbxc" KEY`:                          "",
		`NAME namespaces="a",namespaces="sbxc" KEY`:            "appears twice",
		"NAME\tnamespaces=\"sbxc\"\tKEY\r\n":                   "",
		"NAME ssh-rsa " + strings.Fields(f.read("key.pub"))[1]: "write a name",
		`KEY`: "write a name and then a public key",
	} {
		if err := f.verify(keys.Replace(text)); refusal == "" {
			f.must(err)
		} else {
			f.refuses(err, refusal)
		}
	}
}

func TestAnOptionsValueNeedsNoQuotes(t *testing.T) {
	f := newFixture(t)
	f.key("key", "ed25519", "")
	f.must(f.sign("key", ""))
	f.must(os.WriteFile("allowed", []byte(principal+" namespaces=sbxc "+f.read("key.pub")), 0o600))
	signers, err := signing.ReadSigners("allowed")
	f.must(err)
	loaded, err := bundle.Read("b")
	f.must(err)
	_, err = signing.Verify(loaded, signers)
	f.must(err)
}

func TestSignatureCoversWhatWasLoaded(t *testing.T) {
	f := newFixture(t)
	f.key("key", "ed25519", "")
	allowed := principal + " " + f.read("key.pub")
	f.refuses(f.verify(allowed), "no signature")
	f.signWithOpenSSH("key", "git")
	f.refuses(f.verify(allowed), `namespace "git"`)

	f.must(f.sign("key", ""))
	signature := f.read("b/SHA256SUMS.sig")
	f.compile("x")
	f.must(f.verify(allowed))

	f.compile("wider")
	f.refuses(f.verify(allowed), "no signature")
	f.must(bundle.WriteSignature("b", []byte(signature)))
	f.refuses(f.verify(allowed), "changed after it was signed")

	// Restoring the signed bundle on the disk must not make the loaded one trusted.
	loaded, err := bundle.Read("b")
	f.must(err)
	f.compile("x")
	f.must(bundle.WriteSignature("b", []byte(signature)))
	signers, err := signing.ReadSigners("allowed")
	f.must(err)
	if _, err := signing.Verify(loaded, signers); !errors.Is(err, signing.ErrUntrusted) {
		t.Errorf("got %v", err)
	}

	f.must(bundle.WriteSignature("b", bytes.Repeat([]byte("x"), 100)))
	f.refuses(f.verify(allowed), "cannot be read")
}

func TestPassphraseAndAgent(t *testing.T) {
	f := newFixture(t)
	f.key("key", "ed25519", "")
	allowed := principal + " " + f.read("key.pub")
	f.refuses(f.sign("key.pub", ""), "SSH_AUTH_SOCK is not set")
	f.refuses(f.sign("b/SHA256SUMS", ""), "not an SSH key")
	f.startAgent()
	f.refuses(f.sign("key.pub", ""), "add it with ssh-add")
	f.run("ssh-add", "key")
	f.must(f.sign("key.pub", ""))
	f.must(f.verify(allowed))

	f.run("ssh-keygen", "-p", "-a", "1", "-f", "key", "-N", "open sesame")
	f.must(f.sign("key", "the agent has it"))
	f.run("ssh-add", "-D")
	f.refuses(f.sign("key", "wrong"), "password incorrect")
	f.must(f.sign("key", "open sesame"))
	f.must(f.verify(allowed))
}

func TestCertificates(t *testing.T) {
	f := newFixture(t)
	f.key("ca", "ed25519", "")
	f.key("key", "rsa", "")
	allowed := "*@example.com cert-authority " + f.read("ca.pub")
	certify := func(args ...string) {
		f.run("ssh-keygen", append(append([]string{"-q", "-s", "ca", "-I", "test"}, args...), "key.pub")...)
		f.signWithOpenSSH("key-cert.pub", "sbxc")
	}
	certify("-n", "someone@example.org")
	f.refuses(f.verify(allowed), "needs a user certificate")
	certify("-n", principal, "-h")
	f.refuses(f.verify(allowed), "needs a user certificate")
	certify("-n", principal, "-V", "20200101:20200102")
	f.refuses(f.verify(allowed), "expired")
	certify("-n", principal)
	f.must(f.verify(allowed))
	f.refuses(f.verify(principal+" "+f.read("ca.pub")), "does not list")

	f.startAgent()
	f.run("ssh-add", "key")
	f.must(f.sign("key-cert.pub", ""))
	f.must(f.verify(allowed))
}
