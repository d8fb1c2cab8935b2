package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// The monitor makes the guest's connections itself, from the sandbox's network namespace, where the ruleset steers them to the egress
// proxy. In the guest, gateway4 stands for that namespace's loopback. These ranges are reserved for tests, and so hide no real server.
const (
	subnet4, gateway4, resolver4, guest4 = "198.19.255.0/24", "198.19.255.2", "198.19.255.3", "198.19.255.15"
	subnet6, gateway6, guest6            = "2001:2:0:ffff::/64", "2001:2:0:ffff::2", "2001:2:0:ffff::15"

	// monitorAddress is where the monitor takes the connections to a published port.
	monitorAddress = "127.0.0.2"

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

func address(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// admit passes the connections to the published ports on to the monitor, whose queue holds only one. So each waits until the guest
// has acknowledged the one before. It runs outside the guest.
func (n *network) admit() (err error) {
	for i := 0; n != nil && i < len(n.Published) && err == nil; i++ {
		var turn sync.Mutex
		err = serve(address("127.0.0.1", int(n.Published[i])), func(net.Conn) (net.Conn, error) {
			turn.Lock()
			defer turn.Unlock()
			conn, err := net.Dial("tcp", address(monitorAddress, int(n.Published[i])))
			if err != nil {
				return nil, err
			}
			_ = conn.SetDeadline(time.Now().Add(bootTimeout)) // These fail only on a closed connection.
			if _, err = conn.Read(make([]byte, 1)); err != nil {
				conn.Close()
			}
			_ = conn.SetDeadline(time.Time{})
			return conn, err
		})
	}
	return err
}

// forward joins the guest's loopback to the sandbox's. It runs in the guest.
func (n *network) forward() error {
	var errs []error
	to := func(host string, port int) dialer {
		return func(net.Conn) (net.Conn, error) { return net.Dial("tcp", address(host, port)) }
	}
	for _, port := range n.Local {
		errs = append(errs, serve(address("127.0.0.1", int(port)), to(gateway4, int(port))), serve(address("::1", int(port)), to(gateway4, int(port))))
	}
	for i, port := range n.Published {
		errs = append(errs, serve(address(guest4, entryPort(i)), func(near net.Conn) (net.Conn, error) {
			if _, err := near.Write([]byte{0}); err != nil {
				return nil, err
			} else if far, err := to("127.0.0.1", int(port))(near); err == nil {
				return far, nil
			}
			return to("::1", int(port))(near)
		}))
	}
	if n.Egress {
		socket, err := net.ListenPacket("udp", "127.0.0.53:53")
		if errs = append(errs, err, serve("127.0.0.53:53", to(resolver4, 53))); err == nil {
			go forwardQueries(socket)
		}
	}
	return errors.Join(errs...)
}

// dialer makes the other half of a connection that was accepted.
type dialer func(near net.Conn) (net.Conn, error)

func serve(address string, dial dialer) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go splice(conn.(*net.TCPConn), dial)
			} else {
				time.Sleep(10 * time.Millisecond)
			}
		}
	}()
	return nil
}

// splice copies in both directions. A failure resets the connection.
func splice(near *net.TCPConn, dial dialer) {
	defer near.Close()
	conn, err := dial(near)
	if err != nil {
		_ = near.SetLinger(0) // It is closed in any case.
		return
	}
	defer conn.Close()
	far, done := conn.(*net.TCPConn), make(chan bool, 2)
	pass := func(to, from *net.TCPConn) {
		_, err := io.Copy(to, from)
		done <- cmp.Or(err, to.CloseWrite()) == nil
	}
	go pass(far, near)
	go pass(near, far)
	if clean := <-done; clean {
		<-done
	} else {
		_, _ = near.SetLinger(0), far.SetLinger(0)
	}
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
