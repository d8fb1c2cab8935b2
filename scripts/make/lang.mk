.PHONY: bench-lang fuzz-lang

bench-lang:
	go test -run '^$$' -bench 'Load|Validate' -benchmem ./lang ./policy

FUZZTIME ?= 1m

fuzz-lang:
	go test -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./lang
	go test -run '^$$' -fuzz FuzzParseValues -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./lang
	go test -run '^$$' -fuzz FuzzPrescan -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./internal/base/hcleval
	go test -run '^$$' -fuzz FuzzParseAccess -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./policy

.PHONY: language-reference

# Rewrites the tables in docs/language.md from internal/base/langschema.
language-reference:
	SBXC_UPDATE_DOCS=1 go test ./lang -count 1 -run TestTheManualsTablesAreCurrent

.PHONY: systemd-groups

# Rewrites sbxc import's table of systemd's groups of system calls, from this machine's systemd.
systemd-groups:
	SBXC_UPDATE_DOCS=1 go test ./internal/authoring/importer -count 1 -run TestTheTableOfGroups

.PHONY: bench-lsp fuzz-import

bench-lsp:
	go test ./internal/lsp -run '^$$' -bench Diagnostics -benchtime 100x

fuzz-import:
	go test ./internal/authoring/importer -run '^$$' -fuzz FuzzImport -fuzztime $(FUZZTIME) -fuzzminimizetime 20x
