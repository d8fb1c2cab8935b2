package lint

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var uncheckedCertificates = rule{
	Rule: Rule{
		Name:     "unchecked-certificates",
		Severity: High,
		Summary:  "The policy switches a tool's certificate checks off.",
		Why:      "Where the egress proxy does not inspect TLS, anyone on the path can then read and change the traffic, such as a package.",
		Fix:      "Remove the variable. To trust a private authority, pass its certificate to sbxc run with --ca.",
	},
	check: checkUncheckedCertificates,
}

// certificateSwitches has, for each variable, a test of its value in lower case.
var certificateSwitches = map[string]func(string) bool{
	"NODE_TLS_REJECT_UNAUTHORIZED": isOff, "NPM_CONFIG_STRICT_SSL": isOff, "PNPM_CONFIG_STRICT_SSL": isOff, "YARN_STRICT_SSL": isOff,
	"YARN_ENABLE_STRICT_SSL": isOff, "PYTHONHTTPSVERIFY": isOff, "CONDA_SSL_VERIFY": isOff, "MAMBA_SSL_VERIFY": isOff,
	"PERL_LWP_SSL_VERIFY_HOSTNAME": isOff, "BUNDLE_SSL_VERIFY_MODE": isOff, "CURL_CA_BUNDLE": isEmpty,
	"GIT_SSL_NO_VERIFY": isOn, "VAULT_SKIP_VERIFY": isOn, "NOMAD_SKIP_VERIFY": isOn, "CONSUL_HTTP_SSL_VERIFY": isOff,
	"AZURE_CLI_DISABLE_CONNECTION_VERIFICATION": isOn, "CLOUDSDK_AUTH_DISABLE_SSL_VALIDATION": isOn, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": isOn,
	"GOINSECURE": isOn, "UV_INSECURE_HOST": isOn, "MOJO_INSECURE": isOn,
	"MAVEN_OPTS": skipsInMaven, "MAVEN_ARGS": skipsInMaven, "JAVA_TOOL_OPTIONS": skipsInMaven,
}

func isOff(value string) bool   { return slices.Contains([]string{"0", "false", "no", "off"}, value) }
func isEmpty(value string) bool { return value == "" }
func isOn(value string) bool    { return !isOff(value) && !isEmpty(value) }

func skipsInMaven(options string) bool {
	return strings.Contains(options, "ssl.insecure=true") || strings.Contains(options, "https.securitymode=insecure")
}

func checkUncheckedCertificates(a *analysis) []violation {
	if len(a.egressHosts) == 0 {
		return nil
	}
	values := map[string]string{}
	for _, set := range a.policy.Env.Set {
		values[set.Name] = strings.ToLower(set.Value)
	}
	var violations []violation
	for _, set := range a.policy.Env.Set {
		value, test := values[set.Name], certificateSwitches[strings.ToUpper(set.Name)]
		off := test != nil && test(value)
		if number, isKey := strings.CutPrefix(set.Name, "GIT_CONFIG_KEY_"); isKey {
			off = strings.HasPrefix(value, "http.") && strings.HasSuffix(value, ".sslverify") && !isOn(values["GIT_CONFIG_VALUE_"+number])
		} else if set.Name == "PIP_TRUSTED_HOST" {
			// pip also needs this for a plain HTTP index, which has no certificate.
			off = slices.ContainsFunc(strings.Fields(value), func(host string) bool { return a.allows(connect(policy.Host(host), 443)) })
		}
		if off {
			c := cause{"env.set " + set.Name, set.Origin}
			violations = append(violations, violation{cause: c, message: c.entry + " switches certificate checks off"})
		}
	}
	return violations
}
