//go:build !amd64

package microvm

// counterKilohertz is never called, since [Backend.Check] refuses other hosts.
func counterKilohertz() int64 { return 0 }
