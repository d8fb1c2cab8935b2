.PHONY: bench-redaction

bench-redaction:
	go test ./runner/internal/streams/redact -run '^$$' -bench . -benchmem
