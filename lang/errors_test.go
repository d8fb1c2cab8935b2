package lang

import "testing"

func TestErrorsInAPolicy(t *testing.T) {
	for body, want := range map[string]string{
		`isolation = "gvsior"`:                   `did you mean "gvisor"?`,
		`programs = "git"`:                       `write programs = ["git"]`,
		`programs = null`:                        `programs is null`,
		`programs = [["git"]]`:                   `must be a single value`,
		`programs = ["git status"]`:              `programs takes no arguments`,
		`programs = [git]`:                       `git is not a value; write a string in double quotes`,
		`programs = ["${HOME}/x"]`:               `start the path with ~/`,
		`programs = [var.x]`:                     `var.x is not declared`,
		`description = file("/etc/passwd")`:      `no expression reads the environment, the clock or a file`,
		`description = lowr("A")`:                `did you mean "lower"?`,
		`description = log(-1, 2)`:               `the result is undefined for these arguments`,
		`paths = {}`:                             `paths is a block; write paths { ... }`,
		`programs {}`:                            `programs is an attribute`,
		`paths "x" {}`:                           `paths takes no name`,
		`egress {}`:                              `egress takes one name`,
		"paths {}\npaths {}":                     `already has a paths block`,
		`paths { read = ["./src/*.go"] }`:        `name each file`,
		`paths { read = ["./../x"] }`:            `leaves "./"`,
		`paths { deny = ["./**.key"] }`:          `** matches whole directories`,
		`paths { deny = ["./*.{pem,key}"] }`:     `the only globs are * and **`,
		`paths { deny = ["./id_?sa"] }`:          `the only globs are * and **`,
		`paths { deny = ["/proc/*/environ"] }`:   `cannot be enforced`,
		`paths { deny = ["/proc/self"] }`:        `cannot be enforced`,
		`quota { memory = 512 }`:                 `512 needs a unit`,
		`quota { memory = "512M" }`:              `write "512MiB" or "512MB"`,
		`quota { memory = "1,5GiB" }`:            `is not a size`,
		`quota { memory = "99999999TiB" }`:       `too large`,
		`quota { memory = "0MiB" }`:              `write "unlimited" for no limit`,
		`quota { timeout = 60 }`:                 `as in "60s"`,
		`quota { timeout = "-1s" }`:              `is not a duration`,
		`quota { processes = -1 }`:               `cannot be negative`,
		`quota { processes = 1.5 }`:              `not a whole number`,
		`quota { cpu = "50%" }`:                  `write cores`,
		`quota { disk_read = "10MB" }`:           `write "10MB/s"`,
		`pool "p" { sandboxes = 0 }`:             `no sandbox can start`,
		`egress "e" {}`:                          `egress "e" needs hosts`,
		`egress "e" { hosts = ["127.0.0.2"] }`:   `write "localhost"`,
		`egress "e" { hosts = ["127.0.0.0/8"] }`: `write "localhost"`,
		`network { listen = [70000] }`:           `not a port`,
		`network { sockets = ["/run/*.sock"] }`:  `contains a glob`,
		`env { pass = ["A=1"] }`:                 `env.pass takes names`,
		`env { set = ["A=1"] }`:                  `set must be an object`,
		`env { set = { A = 1, "A" = 2 } }`:       `A is already set`,
		`secret "K" { egress = [] }`:             `needs a source`,
		`secret "K" { env = "K" }`:               `needs egress`,
		`syscalls { allow = ["ptrac"] }`:         `did you mean "ptrace"?`,
		`syscalls { deny = ["execve"] }`:         `no program can run`,
		`input { reject = ["(?=x)"] }`:           `is not an RE2 expression`,
		`output { redact = ["stdin"] }`:          `unknown stream`,
		`test "t" { allow = ["raed ./x"] }`:      `is not an access`,
		"test \"t\" {}\ntest \"t\" {}":           `test "t" is already declared`,
		`waive "x" { reason = " " }`:             `needs a reason`,
		`waive "x" { expires = 2027-06-30 }`:     `is not a date`,

		"egress \"e\" {\nhosts = [\"a.example\"]\nprotocol = \"tcp\"\n}":                        `needs ports`,
		"egress \"e\" {\nhosts = [\"a.example\"]\nprotocol = \"redis\"\nmethods = []\n}":        `methods and paths are for protocol "http"`,
		"egress \"e\" {\nhosts = [\"a.example\"]\nsubjects = [\"a\"]\n}":                        `subjects is for protocol "nats"`,
		"egress \"e\" {\nhosts = [\"a.example\"]\nprotocol = \"nats\"\nsubjects = [\">.a\"]\n}": `is not a NATS subject`,
		"egress \"e\" {\nhosts = [\"a.example\"]\npaths = [\"/v1**\"]\n}":                       `** matches whole segments`,
		"egress \"e\" { hosts = [\"::1\"] }\nnetwork { listen = [443] }":                        `a port can be forwarded only one way`,
		"secret \"K\" {\nenv = \"K\"\negress = [\"model\"]\n}":                                  `names egress "model", which policy "p" does not have`,
		"secret \"K\" {\nenv = \"K\"\nfile = \"~/k\"\negress = []\n}":                           `more than one source`,
		"secret \"K\" {\nenv = \"K\"\negress = []\n}\nenv { set = { K = 1 } }":                  `holds the placeholder`,
	} {
		t.Run(body, func(t *testing.T) {
			_, err := inPolicy(body).load()
			wantError(t, err, want)
		})
	}
}

func TestErrorsInAFile(t *testing.T) {
	for source, want := range map[string]string{
		``:                                            `contains no policy`,
		`policy "a" {`:                                `a.sbx:1:12: unclosed configuration block`,
		`policy "a/b" {}`:                             `cannot contain / or :`,
		"policy \"a\" {}\npolicy \"a\" {}":            `policy "a" is already declared at a.sbx:1`,
		"locals {\na = local.b\nb = local.a\n}":       `depends on itself`,
		"locals { a = 1 }\nlocals { a = 2 }":          `local.a is already declared`,
		`variable "a" { default = var.b }`:            `a default cannot refer to var.b`,
		"variable \"a\" {\ntype = bool\ndefault=3\n}": `the default of var.a is not a bool`,
		`variable "a" { type = strng }`:               `invalid type specification`,
		"/* policy \"a\" {}":                          `never closed`,
	} {
		t.Run(source, func(t *testing.T) {
			_, err := text(source).load()
			wantError(t, err, want)
		})
	}
}

func TestAGrantNeedsItsCapability(t *testing.T) {
	egress := func(more string) string { return "egress \"e\" {\nhosts = [\"a.example\"]\n" + more + "\n}" }
	for grant, capability := range map[string]string{
		`paths { read = ["./"] }`:                       "file_read",
		`paths { execute = ["./"] }`:                    "file_read",
		`extends = ["std/git"]`:                         "file_read",
		`paths { write = ["./"] }`:                      "file_write",
		`env { pass = ["CI"] }`:                         "environment_access",
		`syscalls { allow = ["vfork"] }`:                "spawn_process",
		`network { listen = [3000] }`:                   "network_write",
		`network { sockets = ["/run/a"] }`:              "network_write",
		egress(``):                                      "network_read",
		egress(`methods = ["GET", "PUT"]`):              "network_write",
		egress("protocol = \"tcp\"\nports = [22]"):      "network_write",
		egress(`protocol = "postgres"`):                 "database_read",
		egress(`protocol = "redis"`):                    "cache_access",
		egress("protocol = \"nats\"\nsubjects=[\"a\"]"): "queue_publish",
	} {
		t.Run(grant, func(t *testing.T) {
			_, err := text("policy \"p\" {\n" + grant + "\n}").load()
			wantError(t, err, "needs the capability "+capability)
			wantError(t, err, "a.sbx:2:")
			text("policy \"p\" {\ncapabilities = [\"" + capability + "\"]\n" + grant + "\n}").last(t)
		})
	}
}
