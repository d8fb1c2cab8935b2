package lint

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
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

var sensitiveData = pathTable{harmless: []string{"*.pub", "public.key", "*public_key.pem", "*public-key.pem", "pubkey.pem", "truststore*", "cacerts*"}, rows: []knownpaths.Row{
	{Path: "**/*.key", Holds: "private keys"},
	{Path: "**/*key.pem", Holds: "private keys"},
	{Path: "**/privkey*", Holds: "private keys"},
	{Path: "**/*private.pem", Holds: "private keys"},
	{Path: "**/*.p12", Holds: "private keys"},
	{Path: "**/*.pfx", Holds: "private keys"},
	{Path: "**/*.p8", Holds: "private keys"},
	{Path: "**/*.jks", Holds: "private keys"},
	{Path: "**/*.keystore", Holds: "private keys"},
	{Path: "**/*.ppk", Holds: "private keys"},
	{Path: "**/*.keytab", Holds: "private keys"},
	{Path: "**/*.kdbx", Holds: "private keys"},
	{Path: "**/id_dsa", Holds: "private keys"},
	{Path: "**/id_ecdsa_sk", Holds: "private keys"},
	{Path: "**/id_ed25519_sk", Holds: "private keys"},
	{Path: "/etc/wireguard/", Holds: "private keys"},
	{Path: "/etc/openvpn/", Holds: "private keys"},
	{Path: "/etc/ipsec.secrets", Holds: "private keys"},
	{Path: "/etc/ipsec.d/private/", Holds: "private keys"},
	{Path: "/etc/docker/certs.d/", Holds: "private keys"},
	{Path: "/etc/pki/CA/private/", Holds: "private keys"},
	{Path: "/var/lib/caddy/", Holds: "private keys"},
	{Path: "/var/lib/tailscale/", Holds: "private keys"},
	{Path: "/etc/credstore/", Holds: "private keys"},
	{Path: "/etc/puppetlabs/puppet/ssl/", Holds: "private keys"},
	{Path: "/etc/salt/pki/", Holds: "private keys"},
	{Path: "**/*.tfstate", Holds: "infrastructure state"},
	{Path: "**/*.tfstate.backup", Holds: "infrastructure state"},
	{Path: "**/terraform.tfstate.d", Holds: "infrastructure state"},
	{Path: "**/*.tfvars", Holds: "infrastructure state"},
	{Path: "**/*.tfplan", Holds: "infrastructure state"},
	{Path: "**/*kubeconfig", Holds: "infrastructure state"},
	{Path: "**/.vault_pass*", Holds: "infrastructure state"},
	{Path: "/var/lib/kubelet/", Holds: "infrastructure state"},
	{Path: "/etc/rancher/", Holds: "infrastructure state"},
	{Path: "/var/lib/rancher/", Holds: "infrastructure state"},
	{Path: "/var/lib/cloud/", Holds: "infrastructure state"},
	{Path: "/var/lib/jenkins/", Holds: "infrastructure state"},
	{Path: "/var/lib/vault/", Holds: "infrastructure state"},
	{Path: "/opt/vault/", Holds: "infrastructure state"},
	{Path: "/opt/consul/", Holds: "infrastructure state"},
	{Path: "/etc/gitlab/", Holds: "infrastructure state"},
	{Path: "/etc/gitlab-runner/", Holds: "infrastructure state"},
	{Path: "/var/lib/docker/", Holds: "infrastructure state"},
	{Path: "/var/lib/postgresql/", Holds: "a database's files"},
	{Path: "/var/lib/pgsql/", Holds: "a database's files"},
	{Path: "/var/lib/mysql/", Holds: "a database's files"},
	{Path: "/var/lib/redis/", Holds: "a database's files"},
	{Path: "/var/lib/valkey/", Holds: "a database's files"},
	{Path: "/var/lib/mongodb/", Holds: "a database's files"},
	{Path: "/var/lib/mongo/", Holds: "a database's files"},
	{Path: "/var/lib/etcd/", Holds: "a database's files"},
	{Path: "/var/lib/elasticsearch/", Holds: "a database's files"},
	{Path: "/var/lib/opensearch/", Holds: "a database's files"},
	{Path: "/var/lib/clickhouse/", Holds: "a database's files"},
	{Path: "/var/lib/cassandra/", Holds: "a database's files"},
	{Path: "/var/lib/influxdb*/", Holds: "a database's files"},
	{Path: "/var/lib/neo4j/", Holds: "a database's files"},
	{Path: "/var/lib/ldap/", Holds: "a database's files"},
	{Path: "/var/opt/mssql/", Holds: "a database's files"},
	{Path: "/var/backups/", Holds: "a database's files"},
	{Path: "**/pgdata", Holds: "a database's files"},
	{Path: "**/*.rdb", Holds: "a database's files"},
	{Path: "**/*.pgdump", Holds: "a database's files"},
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
	return a.withChannels(violations, channels)
}
