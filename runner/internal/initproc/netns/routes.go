package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the index of lo in every namespace.
const loopbackIndex = 1

// addRoutes adds the sandbox's own addresses and a default route to lo, because a packet
// without a route never reaches the ruleset. A non-loopback address also makes getaddrinfo
// treat the family as usable. It returns the addresses that it added, without the IPv6 one if
// IPv6 is disabled.
func addRoutes(own []netip.Addr) ([]netip.Addr, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var set []netip.Addr
	for _, addr := range own {
		// IPv6 turns any route through lo into a reject route, unless its type is local.
		family, kind, scope := byte(unix.AF_INET6), byte(unix.RTN_LOCAL), byte(unix.RT_SCOPE_UNIVERSE)
		if addr.Is4() {
			family, kind, scope = unix.AF_INET, unix.RTN_UNICAST, unix.RT_SCOPE_LINK
		}
		index := binary.NativeEndian.AppendUint32(nil, loopbackIndex)
		ifaddrmsg := append([]byte{family, byte(addr.BitLen()), unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, index...)
		err := create(conn, unix.RTM_NEWADDR, ifaddrmsg, netlink.Attribute{Type: unix.IFA_LOCAL, Data: addr.AsSlice()})
		if addr.Is6() && (errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EAFNOSUPPORT)) {
			continue
		}
		if err == nil {
			rtmsg := []byte{family, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, scope, kind, 0, 0, 0, 0}
			err = create(conn, unix.RTM_NEWROUTE, rtmsg, netlink.Attribute{Type: unix.RTA_OIF, Data: index})
		}
		if err != nil {
			return nil, fmt.Errorf("route through %s: %w", addr, err)
		}
		set = append(set, addr)
	}
	return set, nil
}

func create(conn *netlink.Conn, kind netlink.HeaderType, header []byte, attribute netlink.Attribute) error {
	body, err := netlink.MarshalAttributes([]netlink.Attribute{attribute})
	if err != nil {
		return err
	}
	_, err = conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Excl},
		Data:   append(header, body...),
	})
	return err
}
