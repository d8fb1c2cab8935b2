package ebpf

import (
	"encoding/binary"
	"net/netip"
	"os"

	cilium "github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// ringPages is the size of the ring buffer, which holds at least 512 refusals. If it
// overflows, connections are still refused, but some are not reported.
const ringPages = 4

func (p *Programs) refusalRing() (int, error) {
	if p.refusals == nil {
		fd, err := createMap(unix.BPF_MAP_TYPE_RINGBUF, 0, 0, uint32(ringPages*os.Getpagesize()), 0)
		if err != nil {
			return -1, err
		}
		if p.refusals, err = cilium.NewMapFromFD(fd); err != nil {
			return -1, err
		}
	}
	return p.refusals.FD(), nil
}

type refusalReader struct {
	ring *ringbuf.Reader
	done chan struct{}
}

// Watch calls refused, from one goroutine, for each TCP connection that the
// programs refuse. The calls end when [Programs.Close] returns.
func (p *Programs) Watch(refused func(netip.AddrPort)) error {
	if p.refusals == nil {
		return nil
	}
	reader, err := ringbuf.NewReader(p.refusals)
	if err != nil {
		return err
	}
	r := &refusalReader{reader, make(chan struct{})}
	p.reader = r
	go func() {
		defer close(r.done)
		var record ringbuf.Record
		for reader.ReadInto(&record) == nil {
			var to bundle.RefusedConnect
			if _, err := binary.Decode(record.RawSample, binary.BigEndian, &to); err == nil {
				refused(netip.AddrPortFrom(netip.AddrFrom16(to.Address).Unmap(), to.Port))
			}
		}
	}()
	return nil
}

// stop flushes the ring, so that the goroutine reads the pending records and then gets an
// error.
func (r *refusalReader) stop() {
	if r.ring.Flush() != nil {
		_ = r.ring.Close()
	}
	<-r.done
	_ = r.ring.Close()
}
