package lint_test

import "testing"

func TestUncheckedCertificates(t *testing.T) {
	r := ruleTest{t, "unchecked-certificates"}
	set := func(variables string) string { return `env { set = { ` + variables + ` } }; ` }
	r.fires("env.set npm_config_strict_ssl", set(`npm_config_strict_ssl = "False"`)+anAPI)
	r.fires("env.set GIT_CONFIG_KEY_0", set(`GIT_CONFIG_KEY_0 = "http.sslVerify"; GIT_CONFIG_VALUE_0 = "false"`)+anAPI)
	r.fires("env.set PIP_TRUSTED_HOST", set(`PIP_TRUSTED_HOST = "api.example.com"`)+anAPI)
	r.quiet(set(`PIP_TRUSTED_HOST = "api.example.com"`) + egress(`"api.example.com"`, "ports = [80]"))
	r.quiet(set(`NODE_TLS_REJECT_UNAUTHORIZED = "1"; GIT_SSL_NO_VERIFY = "false"`) + anAPI)
	r.quiet(set(`NODE_TLS_REJECT_UNAUTHORIZED = "0"`))
}
