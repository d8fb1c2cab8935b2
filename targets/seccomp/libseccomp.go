//go:build linux && cgo

package seccomp

import (
	"fmt"
	"io"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// generate uses libseccomp to build a complete filter for the calls. Any other call fails
// with ENOSYS.
func generate(arch bundle.Arch, calls []call) ([]byte, error) {
	filter, err := libseccomp.NewFilter(libseccomp.ActErrno.SetReturnCode(enosys))
	if err != nil {
		return nil, fmt.Errorf("libseccomp: %w", err)
	}
	defer filter.Release()
	if err := configure(filter, arch); err != nil {
		return nil, fmt.Errorf("libseccomp: setting up a filter for %s: %w", arch, err)
	}
	for _, c := range calls {
		if err := add(filter, c); err != nil {
			return nil, fmt.Errorf("libseccomp: adding %s for %s: %w", c.name, arch, err)
		}
	}
	code, err := export(filter)
	if err != nil {
		return nil, fmt.Errorf("libseccomp: exporting the filter for %s: %w", arch, err)
	}
	return code, nil
}

func configure(filter *libseccomp.ScmpFilter, arch bundle.Arch) error {
	target, err := libseccomp.GetArchFromString(string(arch))
	if err != nil {
		return err
	}
	if err := filter.RemoveArch(libseccomp.ArchNative); err != nil {
		return err
	}
	if err := filter.AddArch(target); err != nil {
		return err
	}
	if err := filter.SetBadArchAction(libseccomp.ActKillProcess); err != nil {
		return err
	}
	const binaryTree = 2
	return filter.SetOptimize(binaryTree)
}

func add(filter *libseccomp.ScmpFilter, c call) error {
	// The library takes this machine's number and translates it to the filter's.
	number, err := libseccomp.GetSyscallFromName(c.name)
	if err != nil {
		return err
	}
	for _, r := range c.rules {
		action := libseccomp.ActErrno.SetReturnCode(eperm)
		if r.allow {
			action = libseccomp.ActAllow
		}
		conditions := make([]libseccomp.ScmpCondition, len(r.when))
		for i, when := range r.when {
			conditions[i] = libseccomp.ScmpCondition{Argument: when.Index, Op: operator(when.Op), Operand1: when.Value, Operand2: when.ValueTwo}
		}
		if err := filter.AddRuleConditional(number, action, conditions); err != nil {
			return err
		}
	}
	return nil
}

func operator(op specs.LinuxSeccompOperator) libseccomp.ScmpCompareOp {
	switch op {
	case specs.OpMaskedEqual:
		return libseccomp.CompareMaskedEqual
	case specs.OpEqualTo:
		return libseccomp.CompareEqual
	case specs.OpNotEqual:
		return libseccomp.CompareNotEqual
	case specs.OpGreaterThan:
		return libseccomp.CompareGreater
	}
	return libseccomp.CompareInvalid
}

// export writes the filter to a file and reads it back, because libseccomp before 2.6
// cannot export to memory.
func export(filter *libseccomp.ScmpFilter) ([]byte, error) {
	const name = "sbxc-seccomp"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_NOEXEC_SEAL)
	if err == unix.EINVAL { // Kernels before 6.3 lack the seal.
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if err := filter.ExportBPF(file); err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}
