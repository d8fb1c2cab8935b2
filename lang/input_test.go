package lang

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/sbxc/sbxc/policy"
)

func asUTF16(order binary.AppendByteOrder, s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestEncodingsAndLineEndings(t *testing.T) {
	sample, err := os.ReadFile("../testdata/policies/coding-agent.sbx")
	if err != nil {
		t.Fatal(err)
	}
	plain := "# Café.\nlocals {\n  note = <<-EOT\n  two\n  lines\n  EOT\n}\n" +
		strings.Replace(string(sample), `pass = ["CI"]`, "set = { NOTE = local.note }", 1)
	want := text(plain).last(t)
	formatted, err := Format("a.sbx", []byte(plain))
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{
		"BOM":              "\ufeff" + plain,
		"two BOMs":         "\ufeff\ufeff" + plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"no final newline": strings.TrimSpace(plain),
		"tabs":             strings.ReplaceAll(plain, "\n    ", "\n\t\t"),
		"UTF-16LE":         asUTF16(binary.LittleEndian, "\ufeff"+strings.ReplaceAll(plain, "\n", "\r\n")),
		"UTF-16BE":         asUTF16(binary.BigEndian, "\ufeff"+plain),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, text(saved).last(t), ignoreOrigins); diff != "" {
				t.Error(diff)
			}
			if got, err := Format("a.sbx", []byte(saved)); err != nil || string(got) != string(formatted) {
				t.Errorf("Format returns %v and\n%s", err, got)
			}
		})
	}
	_, err = text(asUTF16(binary.LittleEndian, plain)).load()
	wantError(t, err, "UTF-16")
	_, err = text(strings.Replace(plain, "é", "\xe9", 1)).load()
	wantError(t, err, "a.sbx:1:6: the file is not UTF-8")
	_, err = text("\ufeff" + strings.Replace(plain, "é", "\xe9", 1)).load()
	wantError(t, err, "a.sbx:1:6: the file is not UTF-8")
	_, err = text("\xff\xfe\x00\x00#\x00\x00\x00").load()
	wantError(t, err, "UTF-32")
}

func TestCaseAndQuotingAreIgnored(t *testing.T) {
	p := text(`policy "p" {
  capabilities = ["READ_ONLY"]
  system       = "True"
  egress "e" {
    hosts    = ["a.example"]
    methods  = ["get"]
    ports    = ["443"]
    protocol = "HTTP"
  }
  quota {
    memory     = "512 mb"
    timeout    = "2 Hours"
    open_files = "100"
    scratch    = "Unlimited"
  }
}`).last(t)
	if decide(t, p, "GET https://a.example/").Effect != policy.Allow || !p.Has(policy.DatabaseRead) || p.Quota("memory").Value != 512e6 ||
		p.Quota("timeout").Value != 7200e9 || p.Quota("open_files").Value != 100 || !p.Quota("scratch").Unlimited {
		t.Errorf("got %+v", p)
	}
}

func TestErrorsSuggestTheFix(t *testing.T) {
	for body, want := range map[string]string{
		`egress "e" { hosts = ["https://api.example.com/"] }`: `write "api.example.com"`,
		`egress "e" { hosts = ["host:443"] }`:                 `write "host", and in an egress rule ports = [443]`,
		`paths { read = ["$HOME/x"] }`:                        `write "~/x"`,
		`paths { read = ["src"] }`:                            `write "./src"`,
		`paths { read = [".\\src"] }`:                         `write "./src"`,
		`paths { read = [".\src"] }`:                          `"./src"`,
		`paths { read = [".\tests\new"] }`:                    `write "./tests/new"`,
		`paths { deny = ["./keys\\old"] }`:                    `write "./keys/old"`,
		`paths { read = [“./src”] }`:                          `straight quote`,
		"paths {\u00a0read = [] }":                            `invisible character U+00A0; replace it with a space`,
		"paths { deny = [\"./.env\u00a0\"] }":                 `write "./.env"`,
		`paths { raed = [] }`:                                 `did you mean "read"?`,
		`egres "e" {}`:                                        `did you mean "egress"?`,
		`extends = ["std/secret"]`:                            `did you mean "std/secrets"?`,
		`extends = ["secrets"]`:                               `did you mean "std/secrets"?`,
		`extends = ["./bsae.sbx"]`:                            `cannot extend "./bsae.sbx": file does not exist`,
	} {
		t.Run(body, func(t *testing.T) {
			_, err := inPolicy(body).load()
			wantError(t, err, want)
		})
	}
	_, err := Load(filepath.Join(t.TempDir(), "sandbx.sbx"), Options{})
	wantError(t, err, "sandbx.sbx: no such file")
}

func TestAnEmptyListGrantsNothing(t *testing.T) {
	for body, access := range map[string]string{
		`egress "e" { hosts = [] }`:                                "connect a.example:443",
		"egress \"e\" {\nhosts = [\"a.example\"]\nports = []\n}":   "connect a.example:443",
		"egress \"e\" {\nhosts = [\"a.example\"]\nmethods = []\n}": "GET https://a.example/",
		"egress \"e\" {\nhosts = [\"a.example\"]\npaths = []\n}":   "GET https://a.example/",
		`programs = []`:                        "exec sh",
		`programs = [for p in [] : p if true]`: "exec sh",
	} {
		if got := decide(t, inPolicy(body).last(t), access); got.Effect != policy.Deny {
			t.Errorf("%s: %s gets %+v", body, access, got)
		}
		if got := decide(t, inPolicy(`egress "e" { hosts = ["a.example"] }`).last(t), access); got.Effect != policy.Allow {
			t.Errorf("without the empty list %s gets %+v", access, got)
		}
	}
}

func TestADenyCoversNFCAndNFD(t *testing.T) {
	for _, written := range []string{"cl\u00e9", "cle\u0301"} {
		p := inPolicy("paths {\nread = [\"./\"]\ndeny = [\"./" + written + "\"]\n}").last(t)
		for name, want := range map[string]policy.Effect{"cl\u00e9": policy.Deny, "cle\u0301": policy.Deny, "cle": policy.Allow} {
			if got := decide(t, p, "read ./"+name).Effect; got != want {
				t.Errorf("deny %+q: read %+q gets %s", written, name, got)
			}
		}
	}
}
