package ebpf

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go4.org/netipx"

	"github.com/sbxc/sbxc/compile/bundle"
)

// maxRanges limits the number of address and port ranges in a program, because the kernel
// verifies each one at every launch.
const maxRanges = 1000

// Offsets in struct bpf_sock_addr. Addresses and the port are in network order.
const (
	socketIPv4 = 4
	socketIPv6 = 8
	socketPort = 24
	socketType = 32

	sockStream = 1
	// mappedPrefix is the third word of ::ffff:a.b.c.d, loaded as little-endian.
	mappedPrefix = -0x10000
)

func countRanges(rules []bundle.NetworkRule) (n int) {
	for _, rule := range rules {
		n += len(rule.Addresses) + len(rule.Ports)
	}
	return n
}

// localDestinations returns the destinations inside the sandbox. connect and sendmsg treat the
// unspecified address as loopback.
func localDestinations(set *bundle.Ruleset) *netipx.IPSetBuilder {
	var inside netipx.IPSetBuilder
	inside.Add(netip.IPv4Unspecified())
	inside.Add(netip.IPv6Unspecified())
	for _, rule := range set.Seal {
		for _, span := range rule.Addresses {
			if rule.Verdict == bundle.Accept {
				inside.AddRange(netipx.IPRangeFrom(span.First, span.Last))
			}
		}
	}
	return &inside
}

// allowAddresses jumps to allow for the addresses, on any port, and returns them as a set.
func (p *program) allowAddresses(builder *netipx.IPSetBuilder) *netipx.IPSet {
	addresses, _ := builder.IPSet() // only an invalid range is an error
	var v4, v6 bundle.NetworkRule
	for _, r := range addresses.Ranges() {
		family := &v6
		if r.From().Is4() {
			family = &v4
		}
		family.Addresses = append(family.Addresses, bundle.AddressRange{First: r.From(), Last: r.To()})
	}
	p.allowDestinations([]bundle.NetworkRule{v4, v6})
	return addresses
}

// sendmsg allows datagrams only to destinations inside the sandbox.
func sendmsg(hook bundle.Hook, set *bundle.Ruleset) *program {
	p := newProgram(hook)
	p.allowAddresses(localDestinations(set))
	return p.finish()
}

// connect allows the destinations inside the sandbox and the addresses that names resolve
// to, which only the egress proxy can check. For TCP it also allows the addresses and
// ports that the ruleset redirects to the proxy.
func connect(hook bundle.Hook, set *bundle.Ruleset) *program {
	p := newProgram(hook)
	builder := localDestinations(set)
	builder.AddPrefix(set.Names)
	allowed := p.allowAddresses(builder)
	p.emit(asm.LoadMem(asm.R2, context, socketType, asm.Word), asm.JNE.Imm(asm.R2, sockStream, refuse))
	// Redundant rules are dropped, because each instruction adds verifier time to every launch.
	granted := slices.DeleteFunc(slices.Clone(set.Steer), func(r bundle.NetworkRule) bool {
		return r.Verdict != bundle.Redirect || r.To.Port() != set.GatePort ||
			len(r.Addresses) == 1 && allowed.ContainsRange(netipx.IPRangeFrom(r.Addresses[0].First, r.Addresses[0].Last))
	})
	if len(granted) > 0 {
		p.allowDestinations(granted)
	}
	p.report()
	return p.finish()
}

func (p *program) isIPv4() bool {
	return p.hook == bundle.HookConnect4 || p.hook == bundle.HookSendmsg4
}

// allowDestinations jumps to allow for a destination that a rule matches. On an IPv6
// socket an IPv4-mapped address is matched as IPv4, because it is sent as IPv4.
func (p *program) allowDestinations(rules []bundle.NetworkRule) {
	if p.isIPv4() {
		p.allowFamily(rules, true, socketIPv4)
		return
	}
	native, done := p.newLabel(), p.newLabel()
	p.emit(
		asm.LoadMem(asm.R2, context, socketIPv6, asm.DWord),
		asm.JNE.Imm(asm.R2, 0, native),
		asm.LoadMem(asm.R2, context, socketIPv6+8, asm.Word),
		asm.JNE.Imm32(asm.R2, mappedPrefix, native),
	)
	p.allowFamily(rules, true, socketIPv6+12)
	p.emit(asm.Ja.Label(done))
	p.place(native)
	p.allowFamily(rules, false, socketIPv6)
	p.place(done)
}

// allowFamily reloads the destination for every range. If it stayed in a register, the
// verifier would track its bounds and explore each path separately.
func (p *program) allowFamily(rules []bundle.NetworkRule, v4 bool, offset int16) {
	for _, rule := range rules {
		if len(rule.Addresses) == 0 || rule.Addresses[0].First.Is4() != v4 {
			continue
		}
		addresses, nextRule := p.newLabel(), p.newLabel()
		for _, ports := range rule.Ports {
			p.load(asm.R2, socketPort, asm.Half)
			p.jumpIfBetween(uint32(ports.First), uint32(ports.Last), addresses)
		}
		if len(rule.Ports) > 0 {
			p.emit(asm.Ja.Label(nextRule))
			p.place(addresses)
		}
		for _, span := range rule.Addresses {
			if v4 {
				p.load(asm.R2, offset, asm.Word)
				p.jumpIfBetween(binary.BigEndian.Uint32(span.First.AsSlice()), binary.BigEndian.Uint32(span.Last.AsSlice()), allow)
			} else {
				p.allowIPv6(span)
			}
		}
		if len(rule.Ports) > 0 {
			p.place(nextRule)
		}
	}
}

// load reads a field and converts it from network byte order.
func (p *program) load(into asm.Register, offset int16, size asm.Size) {
	p.emit(asm.LoadMem(into, context, offset, size), asm.HostTo(asm.BE, into, size))
}

// jumpIfBetween jumps if first <= R2 <= last. Below first, the subtraction wraps to a large number.
func (p *program) jumpIfBetween(first, last uint32, label string) {
	p.emit(asm.Sub.Imm32(asm.R2, int32(first)), asm.JLE.Imm32(asm.R2, int32(last-first), label))
}

func (p *program) allowIPv6(span bundle.AddressRange) {
	const high, low, bound = asm.R2, asm.R3, asm.R4
	half := func(address netip.Addr, at int) asm.Instruction {
		return asm.LoadImm(bound, int64(binary.BigEndian.Uint64(address.AsSlice()[at:])), asm.DWord)
	}
	pastFirst, outside := p.newLabel(), p.newLabel()
	p.load(high, socketIPv6, asm.DWord)
	p.load(low, socketIPv6+8, asm.DWord)
	if [8]byte(span.First.AsSlice()) == [8]byte(span.Last.AsSlice()) {
		p.emit(
			half(span.First, 0), asm.JNE.Reg(high, bound, outside),
			half(span.First, 8), asm.JLT.Reg(low, bound, outside), half(span.Last, 8), asm.JLE.Reg(low, bound, allow),
		)
		p.place(outside)
		return
	}
	p.emit(
		half(span.First, 0), asm.JLT.Reg(high, bound, outside), asm.JGT.Reg(high, bound, pastFirst),
		half(span.First, 8), asm.JLT.Reg(low, bound, outside),
	)
	p.place(pastFirst)
	p.emit(
		half(span.Last, 0), asm.JGT.Reg(high, bound, outside), asm.JLT.Reg(high, bound, allow),
		half(span.Last, 8), asm.JLE.Reg(low, bound, allow),
	)
	p.place(outside)
}

// report writes the destination to the ring buffer, because a connection refused here
// never reaches the listener that would record it.
func (p *program) report() {
	const record = -24 // a bundle.RefusedConnect on the stack
	move := func(to, from int16, size asm.Size) {
		p.emit(asm.LoadMem(asm.R2, context, from, size), asm.StoreMem(asm.RFP, record+to, asm.R2, size))
	}
	if p.isIPv4() {
		p.emit(
			asm.StoreImm(asm.RFP, record, 0, asm.Word),
			asm.StoreImm(asm.RFP, record+4, 0, asm.Word),
			asm.StoreImm(asm.RFP, record+8, mappedPrefix, asm.Word),
		)
		move(12, socketIPv4, asm.Word)
	} else {
		move(0, socketIPv6, asm.DWord)
		move(8, socketIPv6+8, asm.DWord)
	}
	move(16, socketPort, asm.Half)
	p.emit(
		asm.LoadMapPtr(asm.R1, 0),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, record),
		asm.Mov.Imm(asm.R3, int32(binary.Size(bundle.RefusedConnect{}))),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnRingbufOutput.Call(),
	)
}
