package lint_test

import "testing"

func TestContainerSocket(t *testing.T) {
	r := ruleTest{t, "container-socket"}
	r.fires("connect unix:/run/docker.sock", socket("/var/run/docker.sock"))
	r.fires("connect unix:/run/user/1000/podman/podman.sock", socket("/run/user/1000/podman/podman.sock"))
	r.fires("connect unix:/run/k3s/containerd/containerd.sock", socket("/run/k3s/containerd/containerd.sock"))
	r.fires("connect localhost:2375", egress(`"127.0.0.1"`, `ports = ["2000-3000"]`))
	r.fires("connect build.example.com:2376", egress(`"build.example.com"`, `ports = [2376]`))
	r.quiet(socket("/run/app.sock"))
	r.quiet(paths(`read = ["/run"]`))
	r.quiet(socket("/run/docker.sock") + paths(`deny = ["/var/run/docker.sock"]`))
	r.quiet(egress(`"localhost"`, `ports = [3000]`))
}
