package service

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestLogins(t *testing.T) {
	for _, c := range []struct {
		protocol        policy.Protocol
		value, password string
		inside          string
		tls             bool
	}{
		{policy.Postgres, "postgres://app:a%2Fb@DB.example.com./shop", "a/b", "postgresql://app:X@db.example.com:5432/shop?sslmode=disable", false},
		{policy.Postgres, "postgresql://app:a@b@127.0.0.1:6432?sslmode=verify-full", "a@b", "postgresql://app:X@localhost:6432/app?sslmode=disable", true},
		{policy.Postgres, "postgresql://[2001:db8::1]/shop?user=app&password=a+b&options=-c%20a%3Db&channel_binding=require", "a+b",
			"postgresql://app:X@[2001:db8::1]:5432/shop?sslmode=disable&options=-c%20a%3Db", true},
		{policy.Redis, "a:b@c", "a:b@c", "X", false},
		{policy.Redis, "rediss://:pw@cache.example.com/2", "pw", "redis://:X@cache.example.com:6379/2", true},
		{policy.Redis, "redis://pw@localhost", "pw", "redis://:X@localhost:6379", false},
		{policy.NATS, "tls://token@bus.example.com", "token", "nats://X@bus.example.com:4222", true},
		{policy.NATS, "nats://app:pw@bus.example.com:1", "pw", "nats://app:X@bus.example.com:1", false},
	} {
		l, err := ParseLogin(c.protocol, c.value)
		if err != nil || l.Password != c.password || l.TLS != c.tls || l.SandboxValue("X") != c.inside {
			t.Errorf("%s returned %+v, %s, %v", c.value, l, l.SandboxValue("X"), err)
		}
	}
}

func TestBadLoginsAreNotQuoted(t *testing.T) {
	for value, fix := range map[string]string{
		"host=db password=hunter2":                     "not a URL",
		"mysql://app:hunter2@db/shop":                  "not a URL",
		"postgres://app:hunter2/x@db/shop":             "%2F",
		"postgres://app:12/hunter2@db/shop":            "%2F",
		"postgres://app:12#hunter2@db/shop":            "%23",
		"postgres://app:12?hunter2@db/shop":            "does not support",
		"postgres://app:hunter2@/shop":                 "one host",
		"postgres://app:hunter2@a,b/shop":              "one host",
		"postgres://app:hunter2@db:0/shop":             "port",
		"postgres://:hunter2@db/shop":                  "no user",
		"postgres://app:hunter2%00@db/shop":            "%00",
		"postgres://app:hunter2@db/?sslmode=always":    "sslmode",
		"postgres://app:hunter2@db/?sslrootcert=a.pem": "extra root certificate",
		"postgres://app:hunter2@db/?sslcert=a.pem":     "does not support",
	} {
		_, err := ParseLogin(policy.Postgres, value)
		if text := fmt.Sprint(err); !strings.Contains(text, fix) || strings.Contains(text, "hunter") {
			t.Errorf("%s returned %v", value, err)
		}
	}
}

// The sandbox's variable names the same server and user, and has the placeholder as its
// password.
func FuzzLogin(f *testing.F) {
	f.Add("postgres://app:pw@db.example.com/shop?application_name=a%20b&sslmode=require")
	f.Add("rediss://app:pw@[::1]:1/2")
	f.Add("nats://token@bus")
	f.Add("postgres://app@corp@db")
	f.Fuzz(func(t *testing.T, value string) {
		for _, protocol := range []policy.Protocol{policy.Postgres, policy.Redis, policy.NATS} {
			l, err := ParseLogin(protocol, value)
			if err != nil {
				continue
			}
			// Clients accept an @ in the path. ParseLogin refuses it, because it suggests an
			// unescaped password.
			inside := l.SandboxValue("X")
			if first := strings.Index(inside, "@") + 1; first > 0 {
				inside = inside[:first] + strings.ReplaceAll(inside[first:], "@", "%40")
			}
			seen, err := ParseLogin(protocol, inside)
			if err != nil || seen.Password != "X" || seen.Host != l.Host || seen.Port != l.Port || seen.User != l.User || seen.Database != l.Database {
				t.Errorf("%+v became %+v, %v", l, seen, err)
			}
		}
	})
}
