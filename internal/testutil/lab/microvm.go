package lab

import "os"

// GuestVariable names a guest directory. If it is set, the tests start their sandboxes as microVMs, under software emulation.
const GuestVariable = "SBXC_TEST_GUEST"

// Guest returns that directory, or "".
func Guest() string { return os.Getenv(GuestVariable) }

// MicroVMFlags returns the flags that start a microVM, or nil if there is no [Guest].
func MicroVMFlags() []string {
	if Guest() == "" {
		return nil
	}
	return []string{"--runtime", "qemu", "--accel", "tcg", "--guest", Guest()}
}
