package netns

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// A batch must fit the socket's buffer, and so must its acknowledgements. The
// workload has not started, so nothing sees a ruleset that is half loaded.
const (
	rulesPerBatch    = 24
	elementsPerBatch = 1000
)

// loader writes one table.
type loader struct {
	conn  *nftables.Conn
	table *nftables.Table
	// weight is how full the batch is, in set elements.
	weight int
	// err is the first failure.
	err error
}

func loadRuleset(conn *nftables.Conn, set *bundle.Ruleset) error {
	l := &loader{conn: conn, table: conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "sbxc"})}
	l.chain("steer", nftables.ChainTypeNAT, nftables.ChainPriorityNATDest, nftables.ChainPolicyAccept, set.Steer)
	l.chain("seal", nftables.ChainTypeFilter, nftables.ChainPriorityFilter, nftables.ChainPolicyDrop, set.Seal)
	l.keepError(conn.Flush())
	return l.err
}

func (l *loader) keepError(err error) {
	if l.err == nil {
		l.err = err
	}
}

// reserve flushes the batch first if weight more would overfill it.
func (l *loader) reserve(weight int) {
	if l.weight += weight; l.weight > elementsPerBatch {
		l.keepError(l.conn.Flush())
		l.weight = weight
	}
}

func (l *loader) chain(name string, kind nftables.ChainType, priority *nftables.ChainPriority, fallback nftables.ChainPolicy, rules []bundle.NetworkRule) {
	chain := l.conn.AddChain(&nftables.Chain{Table: l.table, Name: name, Type: kind, Hooknum: nftables.ChainHookOutput, Priority: priority, Policy: &fallback})
	for i, rule := range rules {
		l.reserve(elementsPerBatch / rulesPerBatch)
		id := fmt.Sprintf("%s%d", name, i)
		l.conn.AddRule(&nftables.Rule{
			Table: l.table, Chain: chain,
			Exprs:    slices.Concat(l.matchAddresses(id+"_addresses", rule.Addresses), l.matchPorts(id+"_ports", rule.Ports), verdict(rule)),
			UserData: userdata.AppendString(nil, userdata.TypeComment, rule.Comment),
		})
	}
}

// interval holds keys in network byte order. after is nil if last is the highest key.
type interval struct{ first, last, after []byte }

func (l *loader) matchAddresses(name string, ranges []bundle.AddressRange) []expr.Any {
	if len(ranges) == 0 {
		return nil
	}
	first, offset, kind := ranges[0].First, uint32(24), nftables.TypeIP6Addr
	if first.Is4() {
		offset, kind = 16, nftables.TypeIPAddr
	}
	load := []expr.Any{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{family(first)}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: kind.Bytes},
	}
	if prefix, ok := netipx.IPRangeFrom(first, ranges[0].Last).Prefix(); ok && len(ranges) == 1 && !prefix.IsSingleIP() {
		return append(load,
			&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: kind.Bytes, Mask: net.CIDRMask(prefix.Bits(), first.BitLen()), Xor: make([]byte, kind.Bytes)},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: first.AsSlice()})
	}
	intervals := make([]interval, len(ranges))
	for i, r := range ranges {
		intervals[i] = interval{r.First.AsSlice(), r.Last.AsSlice(), r.Last.Next().AsSlice()}
	}
	return append(load, l.matchIntervals(name, kind, intervals))
}

func (l *loader) matchPorts(name string, ranges []policy.PortRange) []expr.Any {
	if len(ranges) == 0 {
		return nil
	}
	intervals := make([]interval, len(ranges))
	for i, r := range ranges {
		intervals[i] = interval{first: portKey(r.First), last: portKey(r.Last)}
		if r.Last < 65535 {
			intervals[i].after = portKey(r.Last + 1)
		}
	}
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		l.matchIntervals(name, nftables.TypeInetService, intervals),
	}
}

// matchIntervals matches the first register against intervals, through a set if there are several.
func (l *loader) matchIntervals(name string, kind nftables.SetDatatype, intervals []interval) expr.Any {
	if only := intervals[0]; len(intervals) == 1 {
		if slices.Equal(only.first, only.last) {
			return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: only.first}
		}
		return &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: only.first, ToData: only.last}
	}
	set := &nftables.Set{Table: l.table, Name: name, KeyType: kind, Interval: true}
	l.keepError(l.conn.AddSet(set, nil))
	var elements []nftables.SetElement
	for _, i := range intervals {
		elements = append(elements, nftables.SetElement{Key: i.first})
		if i.after != nil {
			elements = append(elements, nftables.SetElement{Key: i.after, IntervalEnd: true})
		}
	}
	for chunk := range slices.Chunk(elements, elementsPerBatch) {
		l.reserve(len(chunk))
		l.keepError(l.conn.SetAddElements(set, chunk))
	}
	return &expr.Lookup{SourceRegister: 1, SetName: name, SetID: set.ID}
}

func verdict(rule bundle.NetworkRule) []expr.Any {
	switch rule.Verdict {
	case bundle.Accept:
		return []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	case bundle.Redirect:
		return []expr.Any{
			&expr.Immediate{Register: 1, Data: rule.To.Addr().AsSlice()},
			&expr.Immediate{Register: 2, Data: portKey(rule.To.Port())},
			&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(family(rule.To.Addr())), RegAddrMin: 1, RegProtoMin: 2, Specified: true},
		}
	}
	return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_ADMIN_PROHIBITED}}
}

func family(addr netip.Addr) byte {
	if addr.Is4() {
		return unix.NFPROTO_IPV4
	}
	return unix.NFPROTO_IPV6
}

func portKey(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
