package protocol

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDescriptorsArriveUnderTheirNames(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	sender, receiver := Open(pair[0]), Open(pair[1])
	defer sender.Close()
	defer receiver.Close()
	var sent Descriptors
	for i, name := range []DescriptorName{CgroupTasks, BrokerLock, CgroupTasks} {
		file, err := os.CreateTemp(t.TempDir(), "")
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if err := file.Truncate(int64(i)); err != nil {
			t.Fatal(err)
		}
		sent = append(sent, Descriptor{name, int(file.Fd())})
	}
	if err := Send(sender, &Order{Process: 7, Signal: unix.SIGTERM}, sent...); err != nil {
		t.Fatal(err)
	}
	order, got, err := Receive[Order](receiver)
	if err != nil || order.Process != 7 || order.Signal != unix.SIGTERM {
		t.Fatalf("received %+v, %v", order, err)
	}
	fds := append(got.All(CgroupTasks), got.One(BrokerLock))
	defer closeAll(fds)
	for i, want := range []int64{0, 2, 1} {
		var stat unix.Stat_t
		if err := unix.Fstat(fds[i], &stat); err != nil || stat.Size != want {
			t.Errorf("descriptor %d is the file of size %d, want %d (%v)", i, stat.Size, want, err)
		}
	}
	if fd := got.One(Stdin); fd != -1 {
		t.Errorf("a descriptor that was not sent is %d", fd)
	}
}
