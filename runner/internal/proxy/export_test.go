package proxy

// TakenSlots returns how many connections count against quota.connections.
func (p *Proxy) TakenSlots() int { return len(p.slots.taken) }
