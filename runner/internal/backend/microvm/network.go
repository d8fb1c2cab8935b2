package microvm

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// The monitor makes the guest's connections itself, from the sandbox's network namespace, where the ruleset steers them to the egress
// proxy. In the guest, gateway4 stands for that namespace's loopback. These ranges are reserved for tests, and so hide no real server.
const (
	subnet4, gateway4, resolver4, guest4 = "198.19.255.0/24", "198.19.255.2", "198.19.255.3", "198.19.255.15"
	subnet6, gateway6, guest6            = "2001:2:0:ffff::/64", "2001:2:0:ffff::2", "2001:2:0:ffff::15"

	maxForwarded = 1024
)

type network struct {
	Egress bool
	// Local lists the granted ports of the host's loopback, and Published those of network.listen.
	Local, Published []uint16
}

// entryPort is where the connections to a published port enter the guest. It lies above the range of ephemeral ports.
func entryPort(index int) int { return 61000 + index }

func planNetwork(decider *policy.Decider) (*network, error) {
	p := decider.Policy()
	n := &network{Egress: len(p.Egress) > 0}
	for _, rule := range p.Network.Listen {
		n.Published = append(n.Published, rule.Port)
	}
	local := map[uint16]bool{}
	for _, rule := range p.Egress {
		for _, ports := range rule.Ports {
			for port := int(ports.First); port <= int(ports.Last) && isLocal(&rule) && len(local) <= maxForwarded; port++ {
				local[uint16(port)] = true
			}
		}
	}
	n.Local, n.Published = slices.Sorted(maps.Keys(local)), slices.Compact(slices.Sorted(slices.Values(n.Published)))
	if len(n.Local)+len(n.Published) > maxForwarded {
		return nil, fmt.Errorf("a microVM can have %d ports of localhost and network.listen; name fewer", maxForwarded)
	} else if !n.Egress && n.Published == nil {
		return nil, nil
	}
	return n, nil
}

func isLocal(rule *policy.Egress) bool {
	return slices.ContainsFunc(rule.Hosts, func(host policy.HostRule) bool { return policy.Host(host.Pattern) == policy.Localhost })
}

// commands configure the guest's interface. Without egress it has no default route, so that its kernel counts each try.
func (n *network) commands() []string {
	commands := []string{"ip link set eth0 up", "ip address add " + guest4 + "/24 dev eth0"}
	if n.Egress {
		commands = append(commands, "ip route add default via "+gateway4, "ip address add "+guest6+"/64 dev eth0", "ip -6 route add default via "+gateway6)
	}
	return commands
}

// forward joins the guest's loopback to the sandbox's. It runs in the guest.
func (n *network) forward() error {
	address := func(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
	routes := map[string][]string{}
	for _, port := range n.Local {
		outside := []string{address(gateway4, int(port))}
		routes[address("127.0.0.1", int(port))], routes[address("::1", int(port))] = outside, outside
	}
	for i, port := range n.Published {
		routes[address(guest4, entryPort(i))] = []string{address("127.0.0.1", int(port)), address("::1", int(port))}
	}
	if n.Egress {
		routes["127.0.0.53:53"] = []string{address(resolver4, 53)}
		socket, err := net.ListenPacket("udp", "127.0.0.53:53")
		if err != nil {
			return err
		}
		go forwardQueries(socket)
	}
	for from, to := range routes {
		listener, err := net.Listen("tcp", from)
		if err != nil {
			return err
		}
		go func() {
			for {
				if conn, err := listener.Accept(); err == nil {
					go splice(conn.(*net.TCPConn), to)
				} else {
					time.Sleep(10 * time.Millisecond)
				}
			}
		}()
	}
	return nil
}

// splice connects to the first address that answers, and copies in both directions. A failure resets the connection.
func splice(near *net.TCPConn, addresses []string) {
	defer near.Close()
	for _, address := range addresses {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			continue
		}
		far, done := conn.(*net.TCPConn), make(chan bool)
		pass := func(to, from *net.TCPConn) {
			_, err := io.Copy(to, from)
			done <- cmp.Or(err, to.CloseWrite()) == nil
		}
		go pass(far, near)
		go pass(near, far)
		if clean := <-done; !clean {
			_, _ = near.SetLinger(0), far.SetLinger(0)
			near.Close()
			far.Close()
		}
		<-done
		far.Close()
		return
	}
	_ = near.SetLinger(0) // It is closed in any case.
}

func forwardQueries(socket net.PacketConn) {
	for {
		query := make([]byte, 1500)
		n, client, err := socket.ReadFrom(query)
		if err != nil {
			return
		}
		// A lost query or answer is the client's to repeat.
		go func() {
			server, err := net.Dial("udp", gateway4+":53")
			if err != nil {
				return
			}
			defer server.Close()
			_ = server.SetDeadline(time.Now().Add(10 * time.Second))
			_, _ = server.Write(query[:n])
			if n, err := server.Read(query); err == nil {
				_, _ = socket.WriteTo(query[:n], client)
			}
		}()
	}
}
