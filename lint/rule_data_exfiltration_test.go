package lint_test

import "testing"

func TestDataExfiltration(t *testing.T) {
	r := ruleTest{t, "data-exfiltration"}
	r.fires("read ./terraform.tfstate", paths(`read = ["./terraform.tfstate"]`)+anAPI)
	r.fires("read /var/lib/postgresql/example", paths(`read = ["/var/lib/postgresql"]`)+anAPI)
	r.quiet(paths(`read = ["./terraform.tfstate"]`))
	r.quiet(paths(`read = ["./certs/public.key", "./certs/ca.pem"]`) + anAPI)
	r.quiet(paths(`read = ["./state"]; deny = ["./state/a.tfstate"]`) + anAPI)
	r.quiet(paths(`read = ["/"]`) + anAPI)
}
