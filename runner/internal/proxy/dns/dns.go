package dns

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbxc/sbxc/policy"
)

const (
	ttlSeconds        = 60
	maxQuerySize      = 1232
	streamIdleTimeout = 5 * time.Second
)

// ServePackets answers queries over UDP until the socket is closed.
func (t *Table) ServePackets(conn net.PacketConn) {
	query := make([]byte, maxQuerySize)
	for {
		n, from, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if answer := t.Answer(query[:n]); answer != nil {
			// A client that has gone needs no answer.
			_, _ = conn.WriteTo(answer, from)
		}
	}
}

// ServeStream answers queries over one TCP connection until it ends or idles.
func (t *Table) ServeStream(conn net.Conn) {
	query := make([]byte, maxQuerySize)
	for conn.SetDeadline(time.Now().Add(streamIdleTimeout)) == nil {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuerySize {
			return
		}
		if _, err := io.ReadFull(conn, query[:size]); err != nil {
			return
		}
		answer := t.Answer(query[:size])
		if answer == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return
		}
	}
}

// Answer returns the reply to a DNS query, or nil if the packet is not a query. A name has
// only an A record. The proxy can still reach IPv6 servers, because it resolves the name
// itself.
func (t *Table) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = t.records(question)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (t *Table) records(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	host, err := policy.ParseHost(question.Name.String())
	if _, address := host.Addr(); err != nil || address {
		return nil, dnsmessage.RCodeNameError
	}
	if question.Type != dnsmessage.TypeA || question.Class != dnsmessage.ClassINET {
		return nil, dnsmessage.RCodeSuccess
	}
	record := &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}
	if host != policy.Localhost {
		record.A = t.Address(host).As4()
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: ttlSeconds}
	return []dnsmessage.Resource{{Header: header, Body: record}}, dnsmessage.RCodeSuccess
}
