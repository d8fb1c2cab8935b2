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

// certificateSwitches has variables, separated by spaces, and a test of their value in lower case.
var certificateSwitches = []struct {
	variables string
	disables  func(value string) bool
}{
	// These tools only ask whether the variable is set, so "false" switches the checks off too.
	{"GIT_SSL_NO_VERIFY", isSet},
	{"AZURE_CLI_DISABLE_CONNECTION_VERIFICATION ADAL_PYTHON_SSL_NO_VERIFY GOINSECURE UV_INSECURE_HOST", isNotEmpty},
	// Python's requests took an empty value for False before version 2.28.
	{"CURL_CA_BUNDLE", isEmpty},
	{"NODE_TLS_REJECT_UNAUTHORIZED PYTHONHTTPSVERIFY", isZero},
	{"NPM_CONFIG_STRICT_SSL PNPM_CONFIG_STRICT_SSL YARN_STRICT_SSL YARN_ENABLE_STRICT_SSL BOWER_STRICT_SSL", isOff},
	{"PERL_LWP_SSL_VERIFY_HOSTNAME BUNDLE_SSL_VERIFY_MODE ANSIBLE_HOST_KEY_CHECKING ANSIBLE_SSH_HOST_KEY_CHECKING", isOff},
	{"MOJO_INSECURE TRIVY_INSECURE GOVC_INSECURE OS_INSECURE MC_INSECURE KUBE_INSECURE ANSIBLE_GALAXY_IGNORE", isOn},
	{"VSPHERE_ALLOW_UNVERIFIED_SSL", isOn},
	{"LDAPTLS_REQCERT", acceptsAnyCertificate},
	{"MAVEN_OPTS MAVEN_ARGS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS JAVA_OPTS GRADLE_OPTS", hasInsecureOption},
	{"GIT_SSH_COMMAND RSYNC_RSH ANSIBLE_SSH_ARGS ANSIBLE_SSH_COMMON_ARGS GIT_CONFIG_PARAMETERS", hasInsecureOption},
	{"ARGOCD_OPTS CHROMIUM_FLAGS", hasInsecureOption},
}

// Many tools name their variable after the setting, such as VAULT_SKIP_VERIFY and CONDA_SSL_VERIFY.
var (
	skipVariables = []string{
		"*_SKIP_VERIFY", "*INSECURESKIPVERIFY", "*_SKIP_SSL_VALIDATION", "*_DISABLE_SSL_VALIDATION",
		"*_SSL_NO_VERIFY", "*_TLS_INSECURE", "*_INSECURE_TLS",
	}
	verifyVariables = []string{"*SSL_VERIFY", "*TLS_VERIFY", "*VERIFY_SSL", "*VERIFY_TLS", "*_VALIDATE_CERTS"}
)

func isSet(string) bool            { return true }
func isZero(value string) bool     { return value == "0" }
func isEmpty(value string) bool    { return value == "" }
func isNotEmpty(value string) bool { return value != "" }
func isOff(value string) bool {
	return slices.Contains([]string{"0", "false", "no", "off", "f", "n"}, value)
}
func isOn(value string) bool { return !isOff(value) && !isEmpty(value) }

func acceptsAnyCertificate(value string) bool { return value == "never" || value == "allow" }

func hasInsecureOption(options string) bool {
	// ssh takes a space in place of the =, and git quotes both sides of it.
	options = strings.NewReplacer("'", "", `"`, "", "checking ", "checking=").Replace(options)
	return slices.ContainsFunc([]string{
		"ssl.insecure=true", "https.securitymode=insecure", "disablehostnameverification", "stricthostkeychecking=no",
		"stricthostkeychecking=off", "sslverify=false", "sslverify=0", "--ignore-certificate-errors ", "--insecure ",
	}, func(option string) bool { return strings.Contains(options+" ", option) })
}

// disablesChecks reports whether a variable, in upper case, switches checks off with a value, in lower case.
func disablesChecks(name, value string) bool {
	for _, row := range certificateSwitches {
		if strings.Contains(row.variables, name) && slices.Contains(strings.Fields(row.variables), name) {
			return row.disables(value)
		}
	}
	if matchesAny(skipVariables, name) {
		return isOn(value)
	}
	negated := strings.Contains(name, "SKIP_") || strings.Contains("_"+name, "_NO_") || strings.Contains(name, "DISABLE_")
	return matchesAny(verifyVariables, name) && (negated && isOn(value) || !negated && isOff(value))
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
		value := values[set.Name]
		off := disablesChecks(strings.ToUpper(set.Name), value)
		if number, isKey := strings.CutPrefix(set.Name, "GIT_CONFIG_KEY_"); isKey {
			off = strings.HasPrefix(value, "http.") && strings.HasSuffix(value, ".sslverify") && !isOn(values["GIT_CONFIG_VALUE_"+number])
		} else if set.Name == "PIP_TRUSTED_HOST" {
			// pip also needs this for a plain HTTP index, which has no certificate.
			off = slices.ContainsFunc(strings.Fields(value), func(host string) bool {
				access, err := policy.ParseAccess("GET https://" + host)
				return err == nil && a.allows(connect(access.Host, access.Port)) && access.Port != 80
			})
		}
		if off {
			c := cause{"env.set " + set.Name, set.Origin}
			violations = append(violations, violation{cause: c, message: c.entry + " switches certificate checks off"})
		}
	}
	return violations
}
