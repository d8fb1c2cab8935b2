package broker

import "slices"

type waitError <-chan struct{}

func (waitError) Error() string { return "the call has to wait" }

// Wait is the error with which an observer parks a call. The broker serves other calls meanwhile, and
// handles this one afresh once done is closed.
func Wait(done <-chan struct{}) error { return waitError(done) }

// resumeParked handles the parked calls whose wait is over.
func (b *Broker) resumeParked() error {
	for i := 0; i < len(b.parked); i++ {
		c := b.parked[i]
		select {
		case <-c.waitsFor:
		default:
			continue
		}
		b.parked, c.waitsFor = slices.Delete(b.parked, i, i+1), nil
		if i--; b.listener.waiting(c.id) {
			if err := b.serveCall(c); err != nil {
				return err
			}
		}
	}
	return nil
}
