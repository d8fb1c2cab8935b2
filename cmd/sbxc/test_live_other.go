//go:build !linux

package main

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/sbxc/sbxc/lang"
)

func replay(context.Context, io.Writer, []*lang.File) (bool, error) {
	return false, fmt.Errorf("--live needs the Linux kernel, and this is %s; test without it here, and with it on Linux", runtime.GOOS)
}
