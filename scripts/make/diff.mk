.PHONY: bench-diff test-diff-long

bench-diff: build-packages
	go test ./cmd/sbxc -run '^$$' -bench '^BenchmarkDiff$$' -benchtime 5x
	go test ./policy -run '^$$' -bench '^BenchmarkCompare$$' -benchtime 5x

SEED ?= 2

test-diff-long:
	go test ./policy -timeout 1h -run 'BruteForce|EquivalentPolicies' -rapid.seed $(SEED) -rapid.checks 5000
