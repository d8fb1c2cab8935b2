//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"time"
)

// workloadArg, as the first argument, makes this program act as the measured workload.
const workloadArg = "workload"

const bulkBytes = 256 << 20

// workload runs one job, and prints its measurement.
func workload(job string, args []string) error {
	var value float64
	var err error
	switch job {
	case "time":
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stderr = os.Stderr
		value, err = medianTime(1, cmd.Run)
	case "download":
		client := newClient(args[0], args[1])
		value, err = medianTime(1, func() error { return client.get("/bulk") })
		value = bulkBytes / value / 1000
	case "connect":
		value, err = medianTime(200, newClient(args[0], args[1]).connect)
	case "request":
		client := newClient(args[0], args[1])
		value, err = medianTime(1000, func() error { return client.get("/v1/models") })
	default:
		err = fmt.Errorf("there is no workload %q", job)
	}
	if err == nil {
		fmt.Println(value)
	}
	return err
}

// medianTime returns the median milliseconds of an action.
func medianTime(times int, action func() error) (float64, error) {
	var taken series
	for range times {
		start := time.Now()
		if err := action(); err != nil {
			return 0, err
		}
		taken = append(taken, milliseconds(time.Since(start)))
	}
	return taken.median(), nil
}

type client struct {
	address   string
	transport *http.Transport
}

func newClient(address, root string) client {
	// In a sandbox that inspects TLS, the system roots include the run's certificate authority.
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(root))
	c := client{address, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "localhost"}}}
	// Only sandbox-runtime sets it. ProxyFromEnvironment would skip it for loopback.
	if proxy := os.Getenv("HTTPS_PROXY"); proxy != "" {
		c.transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
	}
	return c
}

func (c client) connect() error {
	conn, err := tls.Dial("tcp", c.address, c.transport.TLSClientConfig)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (c client) get(path string) error {
	response, err := (&http.Client{Transport: c.transport}).Get("https://" + c.address + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", path, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
