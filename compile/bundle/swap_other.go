//go:build !linux

package bundle

func swap(a, b string) error { return swapInSteps(a, b) }
