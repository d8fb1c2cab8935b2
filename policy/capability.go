package policy

import "slices"

// Capability is a kind of grant that a policy may make. The capabilities are an upper
// limit: they permit grants, and grant no path or host themselves.
type Capability string

// The capabilities.
const (
	FileRead          Capability = "file_read"
	FileWrite         Capability = "file_write"
	FileDelete        Capability = "file_delete"
	SpawnProcess      Capability = "spawn_process"
	EnvironmentAccess Capability = "environment_access"
	NetworkRead       Capability = "network_read"
	NetworkWrite      Capability = "network_write"
	DatabaseRead      Capability = "database_read"
	DatabaseWrite     Capability = "database_write"
	CacheAccess       Capability = "cache_access"
	QueuePublish      Capability = "queue_publish"
)

// CapabilityRule is one entry of a policy's capabilities.
type CapabilityRule struct {
	Name Capability `json:"name"`
	// Shorthand is the word that was written, if it expands to several capabilities.
	Shorthand string `json:"shorthand,omitempty"`
	Origin    Origin `json:"origin"`
}

// Has reports whether the policy's capabilities include c.
func (p *Policy) Has(c Capability) bool {
	_, ok := p.capability(c)
	return ok
}

func (p *Policy) capability(c Capability) (CapabilityRule, bool) {
	i := slices.IndexFunc(p.Capabilities, func(r CapabilityRule) bool { return r.Name == c })
	if i < 0 {
		return CapabilityRule{}, false
	}
	return p.Capabilities[i], true
}
