GITLEAKS := github.com/zricethezav/gitleaks/v8@v8.30.1

.PHONY: redaction-rules bench-operating

# To take newer rules, raise the version above and run this.
redaction-rules:
	go mod download $(GITLEAKS)
	go run ./runner/internal/streams/redact/generate "$$(go list -m -f '{{.Dir}}' $(GITLEAKS))" runner/internal/streams/redact

bench-operating:
	go test ./internal/audit ./runner/internal/streams/redact -run '^$$' -bench . -benchmem
