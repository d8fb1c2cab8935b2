MACHINE := .tools/machine
# The tests that concern quotas and confinement.
QEMU_TESTS ?= Machine|Doctor|Quota|Key|Deleting|Ptrace|Privilege|Passed|Scratch|OwnData|DenyInside|LinksNever|Protect|RenameCrosses|HostReplaces|Wherever|ProgramsLists|Threads|Killing|Daemon|GuardedNames|BrokerPasses|BrokerEnforces|WithoutABroker|OtherNames|GitCommits|GrantedSockets|CurlReaches|GrantedPorts|EBPF|DryRun|RuntimesKeepThe(FileRules|Quotas|Proxy)/crun|RuntimesSeeLater/crun

.PHONY: test-qemu

# Boots Debian 12's kernel, with systemd and cgroup v2 alone, under software emulation. It needs root.
test-qemu: static $(MACHINE)/disk.img
	rm -rf $(MACHINE)/share && mkdir $(MACHINE)/share
	cp $(STATIC) $(MACHINE)/share/sbxc
	cp scripts/qemu/guest $(MACHINE)/share/
	CGO_ENABLED=0 go test -c -tags qemu -o $(MACHINE)/share/tests ./test
	echo '$(QEMU_TESTS)' > $(MACHINE)/share/pattern
	scripts/qemu/boot $(MACHINE)

$(MACHINE)/disk.img: scripts/qemu/make-image
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	unshare --mount scripts/qemu/make-image $(MACHINE)
