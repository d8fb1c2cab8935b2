package lint

import "github.com/sbxc/sbxc/policy"

var rawTunnel = rule{
	Rule: Rule{
		Name:     "raw-tunnel",
		Severity: Medium,
		Summary:  "The workload has a raw TCP connection to a database, a mail server or SSH.",
		Why:      "The egress proxy cannot limit what it does there, and the workload needs the real password or key.",
		Fix:      "Use the protocol postgres, redis or nats where it fits, or an account that can do only what the task needs.",
	},
	family: egressFamily,
	check:  checkRawTunnel,
}

var tunnelPorts = []knownPort{
	{policy.PortRange{First: 22, Last: 22}, "SSH"},
	{policy.PortRange{First: 23, Last: 23}, "Telnet"},
	{policy.PortRange{First: 25, Last: 25}, "a mail server"},
	{policy.PortRange{First: 465, Last: 465}, "a mail server"},
	{policy.PortRange{First: 587, Last: 587}, "a mail server"},
	{policy.PortRange{First: 2525, Last: 2525}, "a mail server"},
	{policy.PortRange{First: 110, Last: 110}, "a mail server"},
	{policy.PortRange{First: 995, Last: 995}, "a mail server"},
	{policy.PortRange{First: 143, Last: 143}, "a mail server"},
	{policy.PortRange{First: 993, Last: 993}, "a mail server"},
	{policy.PortRange{First: 5432, Last: 5432}, "PostgreSQL"},
	{policy.PortRange{First: 3306, Last: 3306}, "MySQL"},
	{policy.PortRange{First: 1433, Last: 1433}, "SQL Server"},
	{policy.PortRange{First: 1521, Last: 1521}, "Oracle"},
	{policy.PortRange{First: 27017, Last: 27017}, "MongoDB"},
	{policy.PortRange{First: 6379, Last: 6379}, "Redis"},
	{policy.PortRange{First: 11211, Last: 11211}, "Memcached"},
	{policy.PortRange{First: 9042, Last: 9042}, "Cassandra"},
	{policy.PortRange{First: 9200, Last: 9200}, "Elasticsearch"},
	{policy.PortRange{First: 2379, Last: 2379}, "etcd"},
	{policy.PortRange{First: 26257, Last: 26257}, "CockroachDB"},
	{policy.PortRange{First: 7687, Last: 7687}, "Neo4j"},
}

func checkRawTunnel(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.rule.Protocol != policy.TCP {
			return policy.Access{}, ""
		}
		return a.findKnownPort(h, tunnelPorts)
	})
}
