package proxy

import "github.com/sbxc/sbxc/policy"

// handler serves one granted connection, which is closed when it returns. It has:
//
//   - c.client and c.route, the workload's end and what the policy says of it;
//   - c.connect, which asks for approval if need be, checks the addresses, dials, and
//     reports the outcome;
//   - c.relay, which carries bytes both ways until both sides are done;
//   - c.gate.broker.Value, for the secrets that c.gate.policy.SecretsOf(rule) lists,
//     and c.gate.config.SecretUsed to record their use;
//   - c.deny and c.fail, which report a refusal and a server's fault.
//
// A protocol that logs in, and answers in the server's place, builds on [serviceConn].
type handler func(c *connection)

// handlerOf returns the handler of a protocol, or nil if the proxy does not speak it.
func handlerOf(protocol policy.Protocol) handler {
	switch protocol {
	case policy.HTTP:
		return serveWeb
	case policy.TCP:
		return serveTCP
	case policy.Postgres:
		return servePostgres
	case policy.Redis:
		return serveRedis
	case policy.NATS:
		return serveNATS
	}
	return nil
}

// Speaks reports whether the proxy can enforce a rule of a protocol.
func Speaks(protocol policy.Protocol) bool { return handlerOf(protocol) != nil }

func serveTCP(c *connection) {
	if server, ok := c.connect(false); ok {
		c.relay(server)
	} else {
		reset(c.client)
	}
}
