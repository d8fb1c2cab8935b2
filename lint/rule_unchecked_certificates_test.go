package lint_test

import "testing"

func TestUncheckedCertificates(t *testing.T) {
	r := ruleTest{t, "unchecked-certificates"}
	set := func(variables string) string { return `env { set = { ` + variables + ` } }; ` }
	r.fires("env.set npm_config_strict_ssl", set(`npm_config_strict_ssl = "False"`)+anAPI)
	r.fires("env.set GIT_CONFIG_KEY_0", set(`GIT_CONFIG_KEY_0 = "http.sslVerify"; GIT_CONFIG_VALUE_0 = "false"`)+anAPI)
	r.fires("env.set PIP_TRUSTED_HOST", set(`PIP_TRUSTED_HOST = "api.example.com"`)+anAPI)
	r.quiet(set(`PIP_TRUSTED_HOST = "api.example.com"`) + egress(`"api.example.com"`, "ports = [80]"))
	r.quiet(set(`NODE_TLS_REJECT_UNAUTHORIZED = "1"; VAULT_SKIP_VERIFY = "false"; HELM_KUBEINSECURE_SKIP_TLS_VERIFY = "false"`) + anAPI)
	r.quiet(set(`CONDA_SSL_VERIFY = "/etc/ca.pem"; GIT_SSH_COMMAND = "ssh -o StrictHostKeyChecking=yes"`) + anAPI)
	for name, value := range map[string]string{
		"GIT_SSL_NO_VERIFY": "false", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "true", "CONSUL_HTTP_SSL_VERIFY": "false", "NOMAD_SKIP_VERIFY": "1",
		"GIT_SSH_COMMAND": "ssh -o 'StrictHostKeyChecking no'", "GIT_CONFIG_PARAMETERS": "'http.sslVerify'='false'",
		"PIP_TRUSTED_HOST": "api.example.com:443", "ARGOCD_OPTS": "--insecure", "LDAPTLS_REQCERT": "never",
	} {
		r.fires("env.set "+name, set(name+` = "`+value+`"`)+anAPI)
	}
	r.quiet(set(`NODE_TLS_REJECT_UNAUTHORIZED = "0"`))
}
