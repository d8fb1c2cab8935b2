.PHONY: bench-lang fuzz-lang

bench-lang:
	go test -run '^$$' -bench 'Load|Validate' -benchmem ./lang ./policy

FUZZTIME ?= 1m

fuzz-lang:
	go test -run '^$$' -fuzz FuzzLoad -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./lang
	go test -run '^$$' -fuzz FuzzParseValues -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./lang
	go test -run '^$$' -fuzz FuzzPrescan -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./internal/base/hcleval
	go test -run '^$$' -fuzz FuzzParseAccess -fuzztime $(FUZZTIME) -fuzzminimizetime 100x ./policy
