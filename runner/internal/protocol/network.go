package protocol

import "github.com/sbxc/sbxc/compile/bundle"

// Network is what init needs to lead traffic to the proxy.
type Network = bundle.Network
