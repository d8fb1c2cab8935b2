//go:build !linux

package compile

func exchangeAtOnce(_, _ string) bool { return false }
