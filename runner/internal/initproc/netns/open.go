package netns

import (
	"fmt"
	"net/netip"
	"os"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// resolverAddress is the one that /etc/resolv.conf names in every sandbox.
func resolverAddress() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 53}), 53)
}

// defaultResolverAddress is where programs send queries when system = false leaves the sandbox
// without a resolv.conf.
func defaultResolverAddress() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 53)
}

// Open sets up the namespace for a plan, after [LoopbackUp]. The caller passes the files to
// the supervisor, for [Receive], and closes its own copies. If the plan publishes ports, a
// goroutine serves the supervisor's [Dialer] until that is closed.
func Open(plan bundle.Network) (files []*os.File, err error) {
	if plan.Ruleset != nil {
		files, err = openEgress(plan.Ruleset)
	}
	if err == nil && len(plan.Listen) > 0 {
		var dialer *os.File
		if dialer, err = startSocketServer(); err == nil {
			files = append(files, dialer)
		}
	}
	if err != nil {
		closeAll(files)
		return nil, fmt.Errorf("set up the sandbox's network: %w", err)
	}
	return files, nil
}

func openEgress(set *bundle.Ruleset) (files []*os.File, err error) {
	own, err := addRoutes(set.Own)
	if err != nil {
		return nil, err
	}
	// Closing this socket can wait for an RCU grace period, so it is left to init's exit.
	conn, err := nftables.New(nftables.AsLasting())
	if err == nil {
		err = loadRuleset(conn, set)
	}
	if err != nil {
		return nil, fmt.Errorf("egress needs nftables with NAT; load the modules nf_tables, nft_chain_nat, nft_nat and nft_reject_inet: %w", err)
	}
	type socket struct {
		kind int
		at   netip.AddrPort
	}
	sockets := []socket{{unix.SOCK_DGRAM, resolverAddress()}, {unix.SOCK_DGRAM, defaultResolverAddress()}, {unix.SOCK_STREAM, resolverAddress()}}
	for _, addr := range own {
		sockets = append(sockets,
			socket{unix.SOCK_STREAM, netip.AddrPortFrom(addr, set.GatePort)},
			socket{unix.SOCK_STREAM, netip.AddrPortFrom(addr, set.RefusalPort)})
	}
	for _, s := range sockets {
		file, err := listen(s.kind, s.at)
		if err != nil {
			return files, fmt.Errorf("listen on %s: %w", s.at, err)
		}
		files = append(files, file)
	}
	return files, nil
}

func listen(kind int, at netip.AddrPort) (*os.File, error) {
	domain, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		domain, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), at.String())
	// A new IPv6 address may still be tentative.
	if err = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1); err == nil {
		err = unix.Bind(fd, address)
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, 1024)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
