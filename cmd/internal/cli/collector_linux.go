package cli

import (
	"os"
	"runtime/debug"
	"time"
)

// postponeCollection keeps the garbage collector from running during an ordinary launch, which allocates about
// as much as starts the first cycle. Afterwards the launch's garbage goes back to the kernel.
func postponeCollection() {
	const percent, launchTime = 400, 200 * time.Millisecond
	if os.Getenv("GOGC") != "" {
		return
	}
	before := debug.SetGCPercent(percent)
	time.AfterFunc(launchTime, func() {
		debug.SetGCPercent(before)
		debug.FreeOSMemory()
	})
}
