.PHONY: test-cluster

CLUSTER := .tools/cluster
# A pod with hostUsers: false needs containerd 2, runc 1.2 and Linux 6.3. Debian 12 and 13 have containerd 1.
CLUSTER_SUITE ?= forky

# Runs the manifests on a real kubelet and containerd, under software emulation. The control plane and QEMU get a
# network namespace that has nothing else. It needs root. The e2b package is installed as for test-e2b.
test-cluster: test-packages image $(CLUSTER)/node/disk.img $(CLUSTER)/programs/bin/kubelet $(CLUSTER)/pause.tar e2b-tools
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	SBXC_TEST_CLUSTER=$(abspath $(CLUSTER)) SBXC_TEST_E2B=$(abspath $(E2B_TOOLS)) go test -tags cluster ./test/cluster -count 1 -timeout 1h -v

$(CLUSTER)/node/disk.img: scripts/qemu/make-image
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	SUITE=$(CLUSTER_SUITE) unshare --mount scripts/qemu/make-image $(@D) containerd containernetworking-plugins iptables conntrack

$(CLUSTER)/programs/bin/kubelet:
	@command -v micromamba >/dev/null || { echo "make test-cluster takes Kubernetes, etcd and CoreDNS from conda-forge, and needs micromamba on PATH for that."; exit 1; }
	micromamba create -q -y -p $(abspath $(CLUSTER))/programs -c conda-forge kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd coredns

# The node can pull nothing, so the image that holds a pod's namespaces is made here too.
$(CLUSTER)/pause.tar: | test-packages
	@scripts/install-packages scripts/packages/heavy/dist.txt
	set -e; mkdir -p $(@D); work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; image=$$work/layout:latest; \
	umoci init --layout "$$work/layout"; umoci new --image "$$image"; umoci insert --image "$$image" /bin/busybox /sleep; \
	umoci config --image "$$image" --config.entrypoint /sleep --config.cmd infinity --config.user 65535:65535; \
	tar --create --directory "$$work/layout" --file $@ oci-layout index.json blobs
