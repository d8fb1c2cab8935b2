package microvm

import "testing"

func TestLastWordsKeepTheCause(t *testing.T) {
	const hangUp = "virtio_loop: Unexpected poll revents 11\n"
	for log, want := range map[string]string{
		hangUp + hangUp:                                 "",
		"one\ntwo\r\nthree\n" + hangUp + hangUp:         "; its last output was: one | two | three",
		"no init\nKernel panic\nCall Trace:\n" + hangUp: "; its last output was: no init | Kernel panic",
	} {
		e := &engine{log: []byte(log), logged: make(chan struct{})}
		close(e.logged)
		if got := e.lastWords(); got != want {
			t.Errorf("%q gave %q, want %q", log, got, want)
		}
	}
}
