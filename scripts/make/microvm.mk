GUEST := bin/microvm

.PHONY: microvm test-microvm engine-filter

# Makes the guest's kernel and initrd. It installs neither on this machine.
microvm: $(GUEST)/format

$(GUEST)/format: scripts/make-guest
	scripts/make-guest $(@D)

# Everything here runs under software emulation. The variable makes the ordinary tests start their sandboxes as microVMs.
IN_MICROVM = SBXC_TEST_GUEST=$(abspath $(GUEST)) go test -count 1 -timeout 2h -parallel 2
MICROVM_DECISIONS ?= 1000

test-microvm: test-packages microvm
	@scripts/install-packages scripts/packages/heavy/qemu.txt
	$(IN_MICROVM) -tags microvm ./test/microvm
	$(IN_MICROVM) -p 1 ./test ./test/sessions -run "$$(paste -sd '|' test/microvm/shared.txt)"
	$(IN_MICROVM) ./internal/check/live -v -run '^TestKernelAgreesWithDecide$$' -decisions $(MICROVM_DECISIONS) -seed $(FIRST_SEED)

engine-filter: build-packages
	SBXC_UPDATE_DOCS=1 go test ./test/microvm -count 1 -run TestTheEnginesFilter
