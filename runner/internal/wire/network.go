package wire

// Network is what init needs to lead traffic to the gate.
type Network struct{}
