GOLANGCI_LINT := .tools/golangci-lint-v2.15.0/golangci-lint

.PHONY: build demo test lint build-packages test-packages

build: build-packages
	go build -o bin/sbxc ./cmd/sbxc

demo: build
	@scripts/demo bin/sbxc

# The test cache cannot see a change to code that a test builds with the go command, so it is not used.
test: test-packages
	go test -count 1 -timeout 18m ./...

lint: build-packages $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	$(GOLANGCI_LINT) run ./...

build-packages:
	@scripts/install-packages scripts/packages/build.txt

test-packages:
	@scripts/install-packages scripts/packages/*.txt

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# The other targets, such as the slow suites that make test leaves out.
include $(wildcard scripts/make/*.mk)
