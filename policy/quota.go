package policy

import (
	"fmt"
	"time"
)

// QuotaName is an attribute of the quota block.
type QuotaName string

// The quotas.
const (
	QuotaMemory         QuotaName = "memory"
	QuotaCPU            QuotaName = "cpu"
	QuotaTimeout        QuotaName = "timeout"
	QuotaProcesses      QuotaName = "processes"
	QuotaOpenFiles      QuotaName = "open_files"
	QuotaOutput         QuotaName = "output"
	QuotaFileSize       QuotaName = "file_size"
	QuotaScratch        QuotaName = "scratch"
	QuotaDisk           QuotaName = "disk"
	QuotaDiskRead       QuotaName = "disk_read"
	QuotaDiskWrite      QuotaName = "disk_write"
	QuotaConnections    QuotaName = "connections"
	QuotaConnectTimeout QuotaName = "connect_timeout"
	QuotaUpload         QuotaName = "upload"
	QuotaDownload       QuotaName = "download"
)

// Unit is what a [Limit] counts.
type Unit uint8

// The units.
const (
	Bytes Unit = iota
	BytesPerSecond
	Nanoseconds
	Millicores
	Count
)

// Limit is the value of a quota.
type Limit struct {
	// Value is in the quota's [Unit].
	Value     int64 `json:"value"`
	Unlimited bool  `json:"unlimited,omitempty"`
	// Text is the value as it was written, without quotes.
	Text   string `json:"text"`
	Origin Origin `json:"origin,omitzero"`
}

// Exceeds reports whether l allows more than other.
func (l Limit) Exceeds(other Limit) bool {
	return !other.Unlimited && (l.Unlimited || l.Value > other.Value)
}

var unlimited = Limit{Unlimited: true, Text: "unlimited"}

var quotaTable = [...]struct {
	name     QuotaName
	unit     Unit
	fallback Limit
}{
	{QuotaMemory, Bytes, Limit{Value: 512 << 20, Text: "512MiB"}},
	{QuotaCPU, Millicores, Limit{Value: 1000, Text: "1"}},
	{QuotaTimeout, Nanoseconds, Limit{Value: int64(time.Minute), Text: "60s"}},
	{QuotaProcesses, Count, Limit{Value: 256, Text: "256"}},
	{QuotaOpenFiles, Count, Limit{Value: 1024, Text: "1024"}},
	{QuotaOutput, Bytes, unlimited},
	{QuotaFileSize, Bytes, Limit{Value: 256 << 20, Text: "256MiB"}},
	{QuotaScratch, Bytes, Limit{Value: 256 << 20, Text: "256MiB"}},
	{QuotaDisk, Bytes, unlimited},
	{QuotaDiskRead, BytesPerSecond, unlimited},
	{QuotaDiskWrite, BytesPerSecond, unlimited},
	{QuotaConnections, Count, Limit{Value: 64, Text: "64"}},
	{QuotaConnectTimeout, Nanoseconds, Limit{Value: int64(30 * time.Second), Text: "30s"}},
	{QuotaUpload, Bytes, unlimited},
	{QuotaDownload, Bytes, unlimited},
}

// QuotaNames lists every quota, in the order of the manual.
func QuotaNames() []QuotaName {
	names := make([]QuotaName, len(quotaTable))
	for i, row := range quotaTable {
		names[i] = row.name
	}
	return names
}

func (n QuotaName) row() (Unit, Limit) {
	for _, row := range quotaTable {
		if row.name == n {
			return row.unit, row.fallback
		}
	}
	return Count, unlimited
}

// Unit returns what the quota counts.
func (n QuotaName) Unit() Unit {
	unit, _ := n.row()
	return unit
}

// Quota returns the limit that applies: the policy's own, or the default.
func (p *Policy) Quota(name QuotaName) Limit {
	if limit, stated := p.Quotas[name]; stated {
		return limit
	}
	_, fallback := name.row()
	return fallback
}

// DescribeQuota formats a quota for a message: quota.memory = "64MiB" (tool.sbx:7).
func (p *Policy) DescribeQuota(name QuotaName) string {
	limit, where := p.Quota(name), "the default"
	if limit.Origin.File != "" {
		where = limit.Origin.String()
	}
	if unit := name.Unit(); !limit.Unlimited && (unit == Count || unit == Millicores) {
		return fmt.Sprintf("quota.%s = %s (%s)", name, limit.Text, where)
	}
	return fmt.Sprintf("quota.%s = %q (%s)", name, limit.Text, where)
}
