GITLEAKS := github.com/zricethezav/gitleaks/v8@v8.30.1

.PHONY: redaction-rules bench-operating

# To take newer rules, raise the version above and run this.
redaction-rules:
	go mod download $(GITLEAKS)
	go run ./runner/internal/redact/generate "$$(go list -m -f '{{.Dir}}' $(GITLEAKS))" runner/internal/redact

bench-operating:
	go test ./internal/audit ./runner/internal/redact -run '^$$' -bench . -benchmem
