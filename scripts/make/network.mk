.PHONY: bench-gate fuzz-gate

bench-gate: test-packages
	go test ./runner/internal/gate -run '^$$' -bench . -count 5

fuzz-gate:
	go test ./runner/internal/gate -run '^$$' -fuzz FuzzOpening -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/gate -run '^$$' -fuzz FuzzFrames -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/gate/names -run '^$$' -fuzz FuzzAnswer -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/gate/secrets -run '^$$' -fuzz FuzzStream -fuzztime 2m -fuzzminimizetime 20x
