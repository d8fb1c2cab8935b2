package lint_test

import "testing"

func TestHostControlSocket(t *testing.T) {
	r := ruleTest{t, "host-control-socket"}
	r.fires("connect unix:/run/user/1000/bus", socket("/run/user/1000/bus"))
	r.fires("connect unix:/run/systemd/private", socket("/run/systemd/private"))
	r.fires("connect unix:/tmp/.X11-unix/X0", socket("/tmp/.X11-unix/X0"))
	r.fires("connect unix:/tmp/tmux-1000/default", socket("/tmp/tmux-1000/default"))
	r.fires("connect localhost:6000", egress(`"localhost"`, `protocol = "tcp"; ports = [6000]`))
	r.quiet(socket("/run/postgresql/.s.PGSQL.5432"))
	r.quiet(egress(`"localhost"`, `ports = [6006]`))
}
