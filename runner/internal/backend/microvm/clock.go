package microvm

import (
	"encoding/binary"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// The host stamps the shared files, and a guest boots with the time in whole seconds. Left behind the host, its make would find
// files from the future. So the first exchange on the channel sets its clock.

// tellTime runs outside the guest.
func tellTime(channel io.ReadWriter) error {
	if _, err := channel.Read(make([]byte, 1)); err != nil {
		return err
	}
	return binary.Write(channel, binary.LittleEndian, time.Now().UnixNano())
}

// setClock adds the whole round trip, so that the guest errs toward being ahead.
func setClock(channel io.ReadWriter) error {
	var host int64
	start := time.Now()
	if _, err := channel.Write([]byte{0}); err != nil {
		return err
	} else if err := binary.Read(channel, binary.LittleEndian, &host); err != nil {
		return err
	}
	return unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(host+int64(time.Since(start)))))
}
