package lint_test

import "testing"

func TestRawDevice(t *testing.T) {
	r := ruleTest{t, "raw-device"}
	r.fires("read /dev/sda", paths(`read = ["/dev"]`))
	r.fires("read /dev/nvme1n1p2", paths(`write = ["/dev/nvme1n1p2"]`))
	r.fires("read /dev/input/event0", paths(`read = ["/dev/input"]`))
	r.fires("read /dev/vg0/root", paths(`read = ["/dev/vg0/root"]`))
	r.fires("read /dev/pts/3", paths(`write = ["/dev/pts/3"]`))
	r.fires("read /dev/tty1", paths(`write = ["/dev/tty1"]`))
	r.quiet(paths(`write = ["/dev/dri", "/dev/null", "/dev/nvidia0", "/dev/ttyUSB0", "/dev/shm/cache"]`))
	r.quiet(paths(`read = ["/"]`))
}
