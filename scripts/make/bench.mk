# The newest release that runs on Node 20.
SRT_VERSION := 0.0.78
SRT := .tools/sandbox-runtime-$(SRT_VERSION)
SITE := .tools/bench-site

.PHONY: bench bench-packages

# make bench ROWS=launch,agent SBXC=bin/sbxc BENCHFLAGS='-effort 0.2'
bench: $(if $(SBXC),,static) slim $(SRT)/node_modules $(SITE)/package-lock.json
	CGO_ENABLED=0 go build -o bin/bench/ ./tools/bench/...
	bin/bench/bench -sbxc $(or $(SBXC),$(STATIC)) -sbxc-run $(SLIM) -srt $(SRT) -site $(SITE) $(if $(ROWS),-rows $(ROWS)) $(BENCHFLAGS)

bench-packages:
	@scripts/install-packages scripts/packages/heavy/bench.txt

$(SRT)/node_modules: | bench-packages
	npm install --prefix $(SRT) --ignore-scripts --no-audit --no-fund --no-package-lock @anthropic-ai/sandbox-runtime@$(SRT_VERSION)

# npm ci works offline only if the lock file has each package's address.
$(SITE)/package-lock.json: tools/bench/site/package.json | bench-packages
	install -D -m 644 $< $(SITE)/package.json
	cd $(SITE) && npm install --cache .npm --omit-lockfile-registry-resolved=false --ignore-scripts --no-audit --no-fund
	rm -rf $(SITE)/node_modules
	touch $@
