//go:build linux

package serve

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/internal/serve/tokens"
)

// meter bounds each tenant's open requests, and counts the finished ones.
type meter struct {
	limit int

	mu   sync.Mutex
	open map[string]int
	// finished is indexed by the labels of the series.
	finished map[string]int
}

func newMeter(limit int) *meter {
	return &meter{limit: limit, open: map[string]int{}, finished: map[string]int{}}
}

// enter admits a request. One that is exempt may exceed the limit by as much again.
func (m *meter) enter(tenant string, exempt bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if open := m.open[tenant]; open >= m.limit && !exempt || open >= 2*m.limit {
		return false
	}
	m.open[tenant]++
	return true
}

func (m *meter) leave(tenant string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open[tenant]--; m.open[tenant] == 0 {
		delete(m.open, tenant)
	}
}

func (m *meter) busy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.open) > 0
}

func (m *meter) count(tenant string, status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finished[fmt.Sprintf(`tenant=%q,code="%d"`, tenant, status)]++
}

func (m *meter) snapshot() (open, finished map[string]int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.open), maps.Clone(m.finished)
}

func (s *server) health(c *call) error {
	if s.fleet.Draining() {
		return fleet.ErrDraining
	}
	c.reply(http.StatusOK, map[string]string{"status": "ok"})
	return nil
}

// metrics writes Prometheus's text format. No character of a tenant's name needs escaping there.
func (s *server) metrics(c *call) error {
	open, finished := s.meter.snapshot()
	sandboxes, commands, requests := map[string]int{}, map[string]int{}, map[string]int{}
	for _, tenant := range slices.Compact(slices.Sorted(maps.Values(s.tokens))) {
		if tenant == tokens.Operator {
			continue
		}
		labels, all := fmt.Sprintf("tenant=%q", tenant), s.fleet.List(tenant)
		sandboxes[labels], commands[labels], requests[labels] = len(all), 0, open[tenant]
		for _, sandbox := range all {
			commands[labels] += len(sandbox.Commands())
		}
	}
	var text strings.Builder
	family := func(name, kind, help string, series map[string]int) {
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
		for _, labels := range slices.Sorted(maps.Keys(series)) {
			fmt.Fprintf(&text, "%s{%s} %d\n", name, labels, series[labels])
		}
	}
	family("sbxc_sandboxes", "gauge", "Running sandboxes.", sandboxes)
	family("sbxc_commands", "gauge", "Running commands.", commands)
	family("sbxc_open_requests", "gauge", "Open requests and streams.", requests)
	family("sbxc_requests_total", "counter", "Finished requests, by HTTP status. The tenant is empty without a valid token.", finished)
	c.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := io.WriteString(c, text.String())
	return err
}
