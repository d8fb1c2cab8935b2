NODE_TOOLS := .tools/node-tools
CONDA_TOOLS := .tools/toolchains

.PHONY: test-toolchains

# Tests the policies that sbxc init writes with real package managers, and with the caller's own Cargo and pyenv.
test-toolchains: test-packages $(NODE_TOOLS)/project/node_modules $(CONDA_TOOLS)/bin/gradle
	@scripts/install-packages scripts/packages/heavy/toolchains.txt
	SBXC_TEST_TOOLS=$(abspath .tools) go test -tags toolchains ./test ./test/sessions -count 1 -run '^Test(Init|Vite)'

$(NODE_TOOLS)/project/node_modules: | test-packages
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(NODE_TOOLS) pnpm@10.34.10 yarn@1.22.22 berry@npm:@yarnpkg/cli-dist@4.19.0
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(NODE_TOOLS)/project vite@8.4.6 vitest@4.1.12

$(CONDA_TOOLS)/bin/gradle:
	@command -v micromamba >/dev/null || { echo "make test-toolchains takes uv and Gradle from conda-forge, and needs micromamba on PATH for that."; exit 1; }
	micromamba create -q -y -p $(abspath $(CONDA_TOOLS)) -c conda-forge uv gradle
