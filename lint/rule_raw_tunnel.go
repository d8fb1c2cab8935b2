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
	{policy.PortRange{First: 24, Last: 24}, "a mail server"},
	{policy.PortRange{First: 4190, Last: 4190}, "a mail server"},
	{policy.PortRange{First: 6432, Last: 6432}, "PostgreSQL"},
	{policy.PortRange{First: 33060, Last: 33060}, "MySQL"},
	{policy.PortRange{First: 6033, Last: 6033}, "ProxySQL"},
	{policy.PortRange{First: 27018, Last: 27018}, "MongoDB"},
	{policy.PortRange{First: 27019, Last: 27019}, "MongoDB"},
	{policy.PortRange{First: 6380, Last: 6380}, "Redis"},
	{policy.PortRange{First: 26379, Last: 26379}, "Redis"},
	{policy.PortRange{First: 2484, Last: 2484}, "Oracle"},
	{policy.PortRange{First: 50000, Last: 50000}, "Db2"},
	{policy.PortRange{First: 3050, Last: 3050}, "Firebird"},
	{policy.PortRange{First: 9142, Last: 9142}, "Cassandra"},
	{policy.PortRange{First: 8123, Last: 8123}, "ClickHouse"},
	{policy.PortRange{First: 9440, Last: 9440}, "ClickHouse"},
	{policy.PortRange{First: 5984, Last: 5984}, "CouchDB"},
	{policy.PortRange{First: 11210, Last: 11210}, "Couchbase"},
	{policy.PortRange{First: 8086, Last: 8086}, "InfluxDB"},
	{policy.PortRange{First: 8529, Last: 8529}, "ArangoDB"},
	{policy.PortRange{First: 28015, Last: 28015}, "RethinkDB"},
	{policy.PortRange{First: 5439, Last: 5439}, "Redshift"},
	{policy.PortRange{First: 5433, Last: 5433}, "YugabyteDB or Vertica"},
	{policy.PortRange{First: 9300, Last: 9300}, "Elasticsearch"},
	{policy.PortRange{First: 2181, Last: 2181}, "ZooKeeper"},
	{policy.PortRange{First: 9092, Last: 9092}, "Kafka"},
	{policy.PortRange{First: 389, Last: 389}, "LDAP"},
	{policy.PortRange{First: 636, Last: 636}, "LDAP"},
	{policy.PortRange{First: 2222, Last: 2222}, "SSH"},
	{policy.PortRange{First: 3389, Last: 3389}, "a remote desktop"},
	{policy.PortRange{First: 5900, Last: 5900}, "a remote desktop"},
	{policy.PortRange{First: 5985, Last: 5985}, "Windows remote management"},
	{policy.PortRange{First: 5986, Last: 5986}, "Windows remote management"},
	{policy.PortRange{First: 445, Last: 445}, "a file server"},
	{policy.PortRange{First: 2049, Last: 2049}, "a file server"},
}

func checkRawTunnel(a *analysis) []violation {
	return a.egressViolations(func(h egressHost) (policy.Access, string) {
		if h.rule.Protocol != policy.TCP {
			return policy.Access{}, ""
		}
		return a.findKnownPort(h, tunnelPorts)
	})
}
