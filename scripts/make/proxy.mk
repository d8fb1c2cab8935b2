.PHONY: bench-proxy fuzz-proxy

bench-proxy: test-packages
	go test ./runner/internal/proxy -run '^$$' -bench . -count 5

fuzz-proxy:
	go test ./runner/internal/proxy/http -run '^$$' -fuzz FuzzOpening -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/proxy/http -run '^$$' -fuzz FuzzFrames -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/proxy/dns -run '^$$' -fuzz FuzzAnswer -fuzztime 2m -fuzzminimizetime 20x
	go test ./runner/internal/proxy/secrets -run '^$$' -fuzz FuzzStream -fuzztime 2m -fuzzminimizetime 20x
