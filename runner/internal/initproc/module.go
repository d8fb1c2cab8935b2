package initproc

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/wasm"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// engineFiles are the descriptors that the engine needs beside the module's.
const engineFiles = 8

// startEngine starts the WebAssembly engine, confined like any workload. It gets none
// of the module's variables, since one such as LD_PRELOAD would run native code.
func (s *sandbox) startEngine() (int, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(pipe[1])
	s.guestReports = func() []byte { return drain(pipe[0]) }
	if s.launch.OpenFiles > 0 {
		s.launch.OpenFiles += engineFiles
	}
	command := s.guestCommand(asEngine)
	return s.startConfined(command[0], command, []string{"GOMAXPROCS=2"}, pipe[1])
}

// runModule runs the command as a WASI module.
func (s *sandbox) runModule() int {
	status, err := wasm.Run(wasm.Module{
		Args: s.launch.Args, Env: s.launch.Env, Dir: s.launch.Dir, Memory: s.launch.Guest.Watchdog.Memory,
		Exhausted: func() {
			tell(reportsFD, protocol.Report{Ended: &protocol.Ended{Quota: policy.QuotaMemory}})
			os.Exit(1)
		},
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "sbxc:", plain.Line(err.Error()))
	}
	return status
}
