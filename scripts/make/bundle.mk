.PHONY: portable fuzz-bundle

lint: portable

# The checking commands build without cgo, and for macOS.
portable:
	CGO_ENABLED=0 go build -o /dev/null ./cmd/sbxc
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/sbxc

fuzz-bundle: build-packages
	go test ./compile/bundle -run '^$$' -fuzz FuzzRead -fuzztime 5m
