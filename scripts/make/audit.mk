.PHONY: bench-audit

bench-audit:
	go test ./internal/audit -run '^$$' -bench . -benchmem
