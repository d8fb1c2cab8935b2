package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

var legacyChmod []modeArg

// legacyHandlers is empty, since arm64 has only the calls that take a directory.
func legacyHandlers() map[uint32]handler { return nil }
