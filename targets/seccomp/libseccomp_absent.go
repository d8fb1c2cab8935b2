//go:build !linux || !cgo

package seccomp

import "github.com/sbxc/sbxc/compile/bundle"

func generate(bundle.Arch, []call) ([]byte, error) { return nil, ErrNoLibrary }
