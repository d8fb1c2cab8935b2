PYTHON_LINT := .tools/python-lint
SDK_NODE := .tools/sdk-node-$(firstword $(shell cksum <sdk/typescript/package.json))
SDK_DIST ?= dist
# Debian's own Python, which sees Debian's packages.
SYSTEM_PYTHON ?= /usr/bin/python3

.PHONY: lint-sdk sdk-tools sdk-packages test-session-faults bench-session fuzz-session

lint: lint-sdk
test: sdk-tools

lint-sdk: $(PYTHON_LINT)/bin/ruff sdk-tools
	cd sdk/python && $(abspath $(PYTHON_LINT))/bin/ruff check --no-cache && $(abspath $(PYTHON_LINT))/bin/ruff format --no-cache --check
	cd sdk/python && $(abspath $(PYTHON_LINT))/bin/mypy --cache-dir $(abspath $(PYTHON_LINT))/cache
	cd sdk/typescript && node_modules/.bin/tsc --noEmit && node_modules/.bin/eslint

$(PYTHON_LINT)/bin/ruff:
	@command -v micromamba >/dev/null || { echo "make lint takes ruff and mypy from conda-forge, and needs micromamba on PATH for that."; exit 1; }
	micromamba create -q -y -p $(abspath $(PYTHON_LINT)) -c conda-forge ruff mypy

# node_modules is a link, because the go command would take a Go file in one of those packages for this module's.
sdk-tools: $(SDK_NODE)/installed
	@ln -sfn $(abspath $(SDK_NODE))/node_modules sdk/typescript/node_modules

$(SDK_NODE)/installed:
	@scripts/install-packages scripts/packages/sdk.txt
	install -D -m 644 sdk/typescript/package.json $(@D)/package.json
	cd $(@D) && npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock
	touch $@

# Writes the wheel and the npm tarball to SDK_DIST. Each is built in a copy, which gets the licence.
sdk-packages: sdk-tools
	@scripts/install-packages scripts/packages/sdk.txt
	set -e; mkdir -p $(SDK_DIST); copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; \
	cp -a sdk/python sdk/typescript "$$copy"; cp LICENSE "$$copy/python"; cp LICENSE "$$copy/typescript"; \
	cd "$$copy/python"; $(SYSTEM_PYTHON) -m flit_core.wheel --outdir $(abspath $(SDK_DIST)) >/dev/null; chmod 644 $(abspath $(SDK_DIST))/*.whl; \
	cd "$$copy/typescript"; rm -rf build; node_modules/.bin/tsc --noCheck; npm pack --silent --pack-destination $(abspath $(SDK_DIST)); \
	$(if $(SDK_TESTS),cp build/test/*.js $(SDK_TESTS))

test-session-faults: test-packages
	go test ./test -count 1 -timeout 1h -v -run KillingASession -session-kills 200

COMMANDS ?= 100000

bench-session: test-packages build
	SBXC=$(abspath bin/sbxc) PYTHONPATH=sdk/python $(SYSTEM_PYTHON) -B sdk/python/tests/bench.py --commands $(COMMANDS)

fuzz-session:
	go test ./internal/session/rpc -run '^$$' -fuzz FuzzRequest -fuzztime $(FUZZTIME) -fuzzminimizetime 20x
