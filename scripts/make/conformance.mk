.PHONY: test-conformance test-sequences test-planted-faults test-faults

# This many decisions are checked as root, and as many again as an ordinary user.
DECISIONS_EACH ?= 100000
# Each sequence test takes this many steps as root, and as many again as an ordinary user.
STEPS_EACH ?= 100000
FIRST_SEED ?= 1

test-conformance: build-packages
	go test ./internal/check/live -count 1 -timeout 3h -v -run '^TestKernelAgreesWithDecide$$' -decisions $(DECISIONS_EACH) -seed $(FIRST_SEED)

test-sequences: build-packages
	go test ./test/sequences -count 1 -timeout 3h -v -steps $(STEPS_EACH) -compared $(STEPS_EACH) -seed $(FIRST_SEED)

test-planted-faults: build-packages
	go test ./test/sequences -count 1 -timeout 1h -v -run Noticed -planted -seed $(FIRST_SEED)

test-faults: test-packages
	go test ./test -count 1 -timeout 1h -v -run 'AtAnyMoment|ManySandboxes' -kills 200 -sandboxes 1000

.PHONY: bench-watcher bench-disk

bench-watcher: test-packages
	go test ./test -run '^$$' -bench '^BenchmarkWatcherDelay$$' -benchtime 1000x

bench-disk: test-packages
	go test ./test -run '^$$' -bench '^BenchmarkDiskOvershoot$$' -benchtime 100x
