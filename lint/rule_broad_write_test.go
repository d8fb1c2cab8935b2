package lint_test

import "testing"

func TestBroadWrite(t *testing.T) {
	r := ruleTest{t, "broad-write"}
	r.fires("write ~/example", paths(`write = ["~/"]`))
	r.fires("write ~/example", paths(`write = ["/"]`))
	r.fires("write /root/example", paths(`write = ["/root"]`))
	r.fires("write /usr/lib/example", paths(`write = ["/usr"]`))
	r.fires("write /etc/example", paths(`write = ["/etc"]`))
	r.quiet(paths(`write = ["./", "~/notes", "/var/lib/app", "/opt/app"]`))
	r.quiet(paths(`scratch = ["~/"]`))
	r.quiet(paths(`write = ["/opt"]; protect = ["/opt"]`))
}
