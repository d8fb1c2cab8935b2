package bundle

// EBPF is ebpf.json: programs for the sandbox's cgroup, which a privileged runner
// attaches. They duplicate what the mounts and the network namespace enforce.
type EBPF struct {
	Version  int       `json:"version"`
	Programs []Program `json:"programs"`
}

// Program is one eBPF program. It refers to at most one map, which the runner creates.
type Program struct {
	Hook Hook `json:"hook"`
	// Code is an array of struct bpf_insn, in little-endian byte order.
	Code []byte `json:"code"`
}

// Hook is where in the kernel a [Program] runs.
type Hook string

// The hooks.
const (
	// HookDevices looks up each device outside the system base in a hash map from
	// [DeviceKey] to the uint32 of BPF_DEVCG_ACC bits that the device may have.
	HookDevices Hook = "devices"
	// HookConnect4 and HookConnect6 send a [RefusedConnect] to a ring buffer for
	// each TCP connection that they refuse.
	HookConnect4 Hook = "connect4"
	HookConnect6 Hook = "connect6"
	HookSendmsg4 Hook = "sendmsg4"
	HookSendmsg6 Hook = "sendmsg6"
)

// DeviceKey names a granted device. Its numbers are known only at launch.
//
// Deprecated: It is the layout of an eBPF map that only the runner fills.
type DeviceKey struct {
	// Type is BPF_DEVCG_DEV_BLOCK or BPF_DEVCG_DEV_CHAR.
	Type, Major, Minor uint32
}

// RefusedConnect is a destination, in network byte order. An IPv4 address is
// mapped into IPv6.
//
// Deprecated: It is the layout of an eBPF event that only the runner reads. The runner
// reports the refusal as a denial.
type RefusedConnect struct {
	Address [16]byte
	Port    uint16
}
