package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var dataExfiltration = rule{
	Rule: Rule{
		Name:     "data-exfiltration",
		Severity: High,
		Summary:  "The workload can read key material, infrastructure state or a database's files, and send data out.",
		Why:      "These hold private keys, passwords or customers' records, and any granted host can receive them.",
		Fix:      "Grant a narrower path, deny the files, or remove the egress.",
	},
	check: checkDataExfiltration,
}

var sensitiveData = pathTable{harmless: []string{"*.pub", "public.key", "*public_key.pem", "*public-key.pem", "pubkey.pem", "truststore*", "cacerts*"}, rows: []sensitivePath{
	{"**/*.key", "private keys", ""},
	{"**/*key.pem", "private keys", ""},
	{"**/privkey*", "private keys", ""},
	{"**/*private.pem", "private keys", ""},
	{"**/*.p12", "private keys", ""},
	{"**/*.pfx", "private keys", ""},
	{"**/*.p8", "private keys", ""},
	{"**/*.jks", "private keys", ""},
	{"**/*.keystore", "private keys", ""},
	{"**/*.ppk", "private keys", ""},
	{"**/*.keytab", "private keys", ""},
	{"**/*.kdbx", "private keys", ""},
	{"**/id_dsa", "private keys", ""},
	{"**/id_ecdsa_sk", "private keys", ""},
	{"**/id_ed25519_sk", "private keys", ""},
	{"/etc/wireguard/", "private keys", ""},
	{"/etc/openvpn/", "private keys", ""},
	{"/etc/ipsec.secrets", "private keys", ""},
	{"/etc/ipsec.d/private/", "private keys", ""},
	{"/etc/docker/certs.d/", "private keys", ""},
	{"/etc/pki/CA/private/", "private keys", ""},
	{"/var/lib/caddy/", "private keys", ""},
	{"/var/lib/tailscale/", "private keys", ""},
	{"/etc/credstore/", "private keys", ""},
	{"/etc/puppetlabs/puppet/ssl/", "private keys", ""},
	{"/etc/salt/pki/", "private keys", ""},
	{"**/*.tfstate", "infrastructure state", ""},
	{"**/*.tfstate.backup", "infrastructure state", ""},
	{"**/terraform.tfstate.d", "infrastructure state", ""},
	{"**/*.tfvars", "infrastructure state", ""},
	{"**/*.tfplan", "infrastructure state", ""},
	{"**/*kubeconfig", "infrastructure state", ""},
	{"**/.vault_pass*", "infrastructure state", ""},
	{"/var/lib/kubelet/", "infrastructure state", ""},
	{"/etc/rancher/", "infrastructure state", ""},
	{"/var/lib/rancher/", "infrastructure state", ""},
	{"/var/lib/cloud/", "infrastructure state", ""},
	{"/var/lib/jenkins/", "infrastructure state", ""},
	{"/var/lib/vault/", "infrastructure state", ""},
	{"/opt/vault/", "infrastructure state", ""},
	{"/opt/consul/", "infrastructure state", ""},
	{"/etc/gitlab/", "infrastructure state", ""},
	{"/etc/gitlab-runner/", "infrastructure state", ""},
	{"/var/lib/docker/", "infrastructure state", ""},
	{"/var/lib/postgresql/", "a database's files", ""},
	{"/var/lib/pgsql/", "a database's files", ""},
	{"/var/lib/mysql/", "a database's files", ""},
	{"/var/lib/redis/", "a database's files", ""},
	{"/var/lib/valkey/", "a database's files", ""},
	{"/var/lib/mongodb/", "a database's files", ""},
	{"/var/lib/mongo/", "a database's files", ""},
	{"/var/lib/etcd/", "a database's files", ""},
	{"/var/lib/elasticsearch/", "a database's files", ""},
	{"/var/lib/opensearch/", "a database's files", ""},
	{"/var/lib/clickhouse/", "a database's files", ""},
	{"/var/lib/cassandra/", "a database's files", ""},
	{"/var/lib/influxdb*/", "a database's files", ""},
	{"/var/lib/neo4j/", "a database's files", ""},
	{"/var/lib/ldap/", "a database's files", ""},
	{"/var/opt/mssql/", "a database's files", ""},
	{"/var/backups/", "a database's files", ""},
	{"**/pgdata", "a database's files", ""},
	{"**/*.rdb", "a database's files", ""},
	{"**/*.pgdump", "a database's files", ""},
}}

func checkDataExfiltration(a *analysis) []violation {
	channels := a.outboundChannels()
	if len(channels) == 0 {
		return nil
	}
	// The rule is in no family, so that a broad-read finding keeps its waiver. A critical finding says enough.
	critical := a.scan(&credentialStores, policy.Read).exposures
	violations := slices.DeleteFunc(a.scan(&sensitiveData, policy.Read).violations("lets the workload read"), func(v violation) bool {
		return slices.ContainsFunc(critical, func(e exposure) bool { return e.cause == v.cause })
	})
	return withChannels(violations, channels)
}
