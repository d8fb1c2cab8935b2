.PHONY: test-runtime-sessions

test-runtime-sessions: test-packages
	go test ./test/sessions -count 1 -run '^TestSessionsUnderEachRuntime$$' -thorough
	go test ./runner/internal/backend/relay -run '^$$' -fuzz FuzzHost -fuzztime 15s -fuzzminimizetime 20x
