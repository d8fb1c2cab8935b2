package policy

// Isolation is the kind of boundary around a workload.
type Isolation string

// The boundaries. Process, GVisor and MicroVM rise in strength; Wasm stands apart.
const (
	Process Isolation = "process"
	GVisor  Isolation = "gvisor"
	MicroVM Isolation = "microvm"
	Wasm    Isolation = "wasm"
)

// Meets reports whether boundary i is acceptable to a policy that asks for weakest.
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
