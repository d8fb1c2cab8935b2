package wasm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The statuses of a module that does not exit by itself. A trap counts as an abort.
const (
	statusUnusable = 126
	statusTrap     = 128 + int(unix.SIGABRT)
)

// module is a module to run. The first argument of the process is its file.
type module struct {
	process protocol.Process
	// maxMemory bounds the linear memory, unless it is zero. exhausted is called at the bound.
	maxMemory int64
	exhausted func()
}

// run returns the module's exit status, and the reason if it did not exit by itself.
func (m module) run() (int, error) {
	binary, err := readModule(m.process.Args[0])
	if err != nil {
		return statusUnusable, err
	}
	ctx := experimental.WithMemoryAllocator(context.Background(), experimental.MemoryAllocatorFunc(m.allocate))
	engine := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithDebugInfoEnabled(false))
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, engine); err != nil {
		return statusUnusable, err
	}
	compiled, err := engine.CompileModule(experimental.WithCompilationWorkers(ctx, 2), binary)
	if err != nil {
		return statusUnusable, fmt.Errorf("%s is not a valid WebAssembly module: %w", m.process.Args[0], err)
	}
	debug.FreeOSMemory()
	instance, err := engine.InstantiateModule(ctx, compiled, m.config())
	if err != nil {
		return statusUnusable, fmt.Errorf("cannot start %s, which must import only WASI preview 1: %w", m.process.Args[0], err)
	}
	start := instance.ExportedFunction("_start")
	if start == nil {
		return statusUnusable, fmt.Errorf("%s has no _start function; build it as a WASI command", m.process.Args[0])
	}
	_, err = start.Call(ctx)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		return int(exit.ExitCode() & 0xff), nil
	} else if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return statusTrap, errors.New(reason)
	}
	return 0, nil
}

func readModule(file string) ([]byte, error) {
	var mount unix.Statfs_t
	if unix.Statfs(file, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0 {
		return nil, fmt.Errorf("no paths.execute entry covers %s", file)
	}
	return os.ReadFile(file)
}

func (m module) config() wazero.ModuleConfig {
	// WASI has no current directory. Go's runtime takes it from PWD.
	config := wazero.NewModuleConfig().WithArgs(m.process.Args...).WithEnv("PWD", m.process.Dir).WithStartFunctions().
		WithStdin(os.Stdin).WithStdout(os.Stdout).WithStderr(os.Stderr).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader).
		WithFSConfig(wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(fileSystem{sysfs.DirFS("/")}, "/"))
	for _, variable := range m.process.Env {
		name, value, _ := strings.Cut(variable, "=")
		config = config.WithEnv(name, value)
	}
	return config
}
