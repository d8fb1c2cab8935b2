package policy

// Isolation is the mechanism that separates a workload from the host.
type Isolation string

// The kinds of isolation. Process, GVisor and MicroVM are in rising order of strength.
// Wasm is not comparable with the last two.
const (
	Process Isolation = "process"
	GVisor  Isolation = "gvisor"
	MicroVM Isolation = "microvm"
	Wasm    Isolation = "wasm"
)

// Meets reports whether isolation i satisfies a policy that requires at least weakest.
func (i Isolation) Meets(weakest Isolation) bool {
	switch weakest {
	case Process, "":
		return true
	case GVisor:
		return i == GVisor || i == MicroVM
	default:
		return i == weakest
	}
}
