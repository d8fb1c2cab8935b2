package lint_test

import "testing"

func TestRawDevice(t *testing.T) {
	r := ruleTest{t, "raw-device"}
	r.fires("read /dev/sda", paths(`read = ["/dev"]`))
	r.fires("read /dev/nvme1n1p2", paths(`write = ["/dev/nvme1n1p2"]`))
	r.fires("read /dev/input/event0", paths(`read = ["/dev/input"]`))
	r.quiet(paths(`write = ["/dev/dri", "/dev/null"]`))
	r.quiet(paths(`read = ["/"]`))
}
