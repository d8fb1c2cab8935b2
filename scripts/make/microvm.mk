GUEST := bin/microvm

.PHONY: microvm test-microvm engine-filter

# Makes the guest's kernel and initrd. It installs neither on this machine.
microvm: $(GUEST)/format

$(GUEST)/format: scripts/make-guest
	scripts/make-guest $(@D)

# Everything here runs under software emulation.
test-microvm: test-packages microvm
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	SBXC_TEST_GUEST=$(abspath $(GUEST)) go test -tags microvm ./test/microvm -count 1 -timeout 1h
	SBXC_TEST_GUEST=$(abspath $(GUEST)) go test ./internal/check/live -count 1 -timeout 2h -v -run '^TestKernelAgreesWithDecide$$' -decisions $(MICROVM_DECISIONS) -seed $(FIRST_SEED)

MICROVM_DECISIONS ?= 1500

engine-filter: build-packages
	SBXC_UPDATE_DOCS=1 go test ./test/microvm -count 1 -run TestTheEnginesFilter
