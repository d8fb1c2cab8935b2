.PHONY: test-exports export-table

DENO := .tools/deno-2.9.6/node_modules/deno/deno
EXPORT_TOOLS := .tools/export-tools

test: $(DENO)

$(DENO): | test-packages
	npm install --silent --no-audit --no-fund --prefix .tools/deno-2.9.6 deno@2.9.6

# Checks the exports with a real Kubernetes API server, Compose and the Docker client.
test-exports: test-packages $(DENO) $(EXPORT_TOOLS)/bin/kube-apiserver
	PATH="$(abspath $(EXPORT_TOOLS))/bin:$$PATH" go test -tags cluster -count 1 ./test/exports

$(EXPORT_TOOLS)/bin/kube-apiserver:
	@command -v micromamba >/dev/null || { \
		echo "make test-exports takes kube-apiserver, etcd and Docker's clients from conda-forge, and needs micromamba on PATH for that."; \
		echo "It is a single file: see 'Micromamba Installation' in the Mamba manual, or run 'conda install -c conda-forge micromamba'."; exit 1; }
	micromamba create -q -y -p $(abspath $(EXPORT_TOOLS)) -c conda-forge kubernetes-server kubernetes-client etcd docker-compose docker-cli

# Rewrites the table in docs/exports.md from what the exporters report.
export-table: build-packages
	SBXC_UPDATE_DOCS=1 go test ./compile -count 1 -run TestTheManualsTableIsCurrent
