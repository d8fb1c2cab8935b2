.PHONY: test-agents

AGENT_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
AGENT_TOOLS ?= .tools/agents-$(firstword $(shell echo $(AGENT_PACKAGES) | cksum))

# Tests the real coding agents against a mock model, each in a network namespace of its own.
test-agents: test-packages $(AGENT_TOOLS)/installed
	@scripts/install-packages scripts/packages/heavy/agents.txt
	SBXC_TEST_AGENTS=$(abspath $(AGENT_TOOLS)) go test -tags agents ./test -count 1 -parallel 2 -timeout 30m -run '^TestAgent'

# No package's script runs. Two of those would only link this platform's binary into place.
$(AGENT_TOOLS)/installed: | test-packages
	npm install --global --prefix $(@D) --ignore-scripts --no-audit --no-fund $(AGENT_PACKAGES)
	platform=linux-$$(node -p process.arch); cd $(@D)/lib/node_modules && \
	ln -f @anthropic-ai/claude-code/node_modules/@anthropic-ai/claude-code-$$platform/claude @anthropic-ai/claude-code/bin/claude.exe && \
	ln -f opencode-ai/node_modules/opencode-$$platform/bin/opencode opencode-ai/bin/opencode.exe
	touch $@
