ACTIONLINT := .tools/actionlint-v1.7.12/actionlint

.PHONY: check-action bench-lint report-picture

lint: check-action

check-action: $(ACTIONLINT)
	scripts/check-action $(ACTIONLINT)

$(ACTIONLINT):
	GOBIN=$(abspath $(@D)) go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

bench-lint: build-packages
	go test ./cmd/sbxc -run '^$$' -bench '^BenchmarkLint$$' -benchtime 5x
	go test ./cmd/sbxc -run '^$$' -bench '^BenchmarkGate$$' -benchtime 3x
	go test ./cmd/sbxc -run '^$$' -bench '^BenchmarkLintOneHost$$' -benchtime 3x

report-picture:
	@scripts/install-packages scripts/packages/report.txt
	go test ./internal/output/report -count 1 -run '^TestPicture$$' -picture $(abspath docs/img/report.png)
