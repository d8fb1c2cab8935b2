MACHINE := .tools/machine
# The tests that concern quotas and confinement.
QEMU_TESTS ?= Machine|Doctor|Quota|CoreDump|TryAtTheNetworkIsRecordedWithoutEgress/native|Key|Deleting|Ptrace|Privilege|Passed|Scratch|OwnData|DenyInside|LinksNever|Protect|RenameCrosses|HostReplaces|Wherever|ProgramsLists|Threads|Killing|Daemon|GuardedNames|BrokerPasses|BrokerEnforces|WithoutABroker|OtherNames|GitCommits|GrantedSockets|CurlReaches|GrantedPorts|EBPF|DryRun|RuntimesKeepThe(FileRules|Quotas|Proxy)/crun|RuntimesSeeLater/crun

# The tests that send a storm of signals are too slow under emulation.
QEMU_SEQUENCE_TESTS ?= GuardsHold$$|AsOutside|Restarted
# Under emulation only the test of the guards takes STEPS_EACH steps. The comparison takes this many, for each user.
QEMU_COMPARED_EACH ?= 2000

.PHONY: test-qemu test-qemu-sequences test-qemu-sessions qemu-share

# These boot Debian 12's kernel, with systemd and cgroup v2 alone, under software emulation. They need root.
# The machine has no Java or Node, which one test of the quotas starts, and no Go to build a session's owner.
test-qemu: qemu-share
	CGO_ENABLED=0 go test -c -tags qemu -o $(MACHINE)/share/tests ./test
	scripts/qemu/boot $(MACHINE) -test.skip 'UnderTheDefaultQuotas|KillingASession' -test.run '$(QEMU_TESTS)'

test-qemu-sequences: qemu-share
	CGO_ENABLED=0 go build -o $(MACHINE)/share/ ./test/sequences/driver
	CGO_ENABLED=0 go test -c -o $(MACHINE)/share/tests ./test/sequences
	scripts/qemu/boot $(MACHINE) -test.skip Noticed -test.run '$(QEMU_SEQUENCE_TESTS)' -steps $(STEPS_EACH) -compared $(QEMU_COMPARED_EACH) -thin 4 -seed $(FIRST_SEED)

test-qemu-sessions: qemu-share
	CGO_ENABLED=1 go test -c -tags netgo,osusergo -ldflags '-linkmode external -extldflags -static' -o $(MACHINE)/share/tests ./test/sessions
	scripts/qemu/boot $(MACHINE) -test.run '^Test(ABudget|TheCommandThatHolds|ASessionEnds|AStoppedCommand|CommandsShare)'

qemu-share: static $(MACHINE)/disk.img
	rm -rf $(MACHINE)/share && mkdir $(MACHINE)/share
	cp $(STATIC) $(MACHINE)/share/sbxc
	cp scripts/qemu/guest $(MACHINE)/share/

$(MACHINE)/disk.img: scripts/qemu/make-image
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	unshare --mount scripts/qemu/make-image $(MACHINE)
