.PHONY: e2b-tools test-e2b test-serve-kills bench-serve fuzz-serve

E2B_PACKAGES := e2b@2.62.1 @openai/agents@0.18.0 @openai/agents-extensions@0.18.0 zod@4 ws@8
E2B_TOOLS ?= .tools/e2b-$(firstword $(shell echo $(E2B_PACKAGES) | cksum))

# Tests E2B's client and an agent framework against sbxc serve, in a network namespace that has nothing else.
test-e2b: test-packages $(E2B_TOOLS)/installed
	SBXC_TEST_E2B=$(abspath $(E2B_TOOLS)) go test -tags e2b ./test/serve -count 1 -run '^TestE2B'

e2b-tools: $(E2B_TOOLS)/installed

# The client needs a newer Node than Debian has. No package's script runs.
$(E2B_TOOLS)/installed:
	@command -v micromamba >/dev/null || { echo "make test-e2b takes Node from conda-forge, and needs micromamba on PATH for that."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(@D))/node --channel conda-forge nodejs=24
	PATH=$(abspath $(@D))/node/bin:$$PATH npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund $(E2B_PACKAGES)
	touch $@

# Kills the server 100 times as root, and 100 times as an ordinary user.
test-serve-kills: test-packages
	go test ./test/serve -count 1 -timeout 30m -run '^TestAKilledServer' -kills 100

bench-serve: test-packages
	go test ./test/serve -run '^$$' -bench IdleSandboxes -benchtime 1x

fuzz-serve:
	for target in connect:DecodeEnvelope tokens:Parse .:Addressee .:ListQuery .:Upload; do \
		go test ./internal/serve/$${target%:*} -run '^$$' -fuzz Fuzz$${target#*:} -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done
