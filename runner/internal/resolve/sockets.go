package resolve

import (
	"os"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// exceptedSockets returns the Unix sockets in excepted trees, which init does not walk. The kernel
// lists those of this network namespace, each by the path that it was bound with.
func (p *planner) exceptedSockets() (sockets []string) {
	if !p.request.MaskSockets || !slices.ContainsFunc(p.guards, func(g policy.Guard) bool { return g.Kind == policy.PathExcept }) {
		return nil
	}
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		p.warn("the sockets beneath paths.except entries cannot be found, and so are not masked: %v", err)
	}
	for line := range strings.Lines(string(table)) {
		if numbers, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok && !strings.Contains(numbers, "@") {
			sockets = append(sockets, "/"+name)
		}
	}
	slices.Sort(sockets)
	sockets = slices.Compact(sockets)
	for i, name := range sockets {
		sockets[i] = p.host.Resolve(name).Path
	}
	return slices.DeleteFunc(sockets, func(abs string) bool { return !p.Tree.At(abs).Excepted() })
}
