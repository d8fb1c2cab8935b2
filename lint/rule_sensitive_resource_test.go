package lint_test

import (
	"slices"
	"testing"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

func TestSensitiveResources(t *testing.T) {
	config := &lint.Config{
		SensitivePaths: []policy.Path{"/srv/payroll", "./customers/*.csv", "~/work/keys.pub"},
		SensitiveHosts: []policy.HostPattern{"*.prod.example.com", "ledger.example.net", "203.0.113.0/25"},
		SensitiveEnv:   []string{"BILLING_*", "LEDGER"},
	}
	for text, want := range map[string]string{
		paths(`read = ["/srv"]`):                            "secret-read read /srv/payroll",
		paths(`read = ["/srv/payroll/2026"]`):               "secret-read read /srv/payroll/2026",
		paths(`read = ["/srv/payroll"]`) + anAPI:            "secret-exfiltration read /srv/payroll",
		paths(`read = ["./customers"]`):                     "secret-read read ./customers/example.csv",
		paths(`read = ["~/work/keys.pub"]`):                 "secret-read read ~/work/keys.pub",
		paths(`write = ["/srv/payroll"]`):                   "sensitive-resource write /srv/payroll",
		socket("/srv/payroll/db.sock"):                      "sensitive-resource connect unix:/srv/payroll/db.sock",
		paths(`read = ["/srv/pay", "/srv/payroll2"]`):       "",
		paths(`read = ["/srv/x"]; deny = ["/srv/payroll"]`): "",

		egress(`"db.prod.example.com"`, ""):                                         "sensitive-resource connect db.prod.example.com:443",
		egress(`"*.example.com"`, ""):                                               "sensitive-resource connect example.prod.example.com:443",
		egress(`"*.a.prod.example.com"`, ""):                                        "sensitive-resource connect example.a.prod.example.com:443",
		egress(`"*.example.net"`, ""):                                               "sensitive-resource connect ledger.example.net:443",
		egress(`"203.0.113.7"`, ""):                                                 "sensitive-resource connect 203.0.113.7:443",
		egress(`"203.0.113.200"`, ""):                                               "",
		egress(`"prod.example.com"`, ""):                                            "",
		egress(`"*.example.com"`, "") + `network { deny = ["*.prod.example.com"] }`: "",

		`env { pass = ["BILLING_HOST"] }`: "secret-env env BILLING_HOST",
		`env { pass = ["B*_ID"] }`:        "secret-env env BILLING_EXAMPLE_ID",
		`env { pass = ["LED*"] }`:         "secret-env env LEDGER",
		`env { pass = ["BILL", "LC_*"] }`: "",
	} {
		severe := func(config *lint.Config) (found []string) {
			s := subject(t, text)
			for _, f := range lint.Check([]lint.Subject{s}, lint.Options{Config: config})[0].Findings {
				if checkWitness(t, s.Policy, f); f.Severity >= lint.High {
					found = append(found, f.Rule+" "+f.Witness)
				}
			}
			return found
		}
		with, without := severe(config), severe(nil)
		if want == "" && !slices.Equal(with, without) || want != "" && (!slices.Contains(with, want) || slices.Contains(without, want)) {
			t.Errorf("%s\nwant %q; got %q, and %q without the configuration", text, want, with, without)
		}
	}
}
