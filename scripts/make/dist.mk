VERSION ?= $(shell scripts/version)
STATIC = dist/sbxc-linux-$(shell go env GOARCH)
RELEASE_FLAGS = -trimpath -buildvcs=false
RELEASE_LDFLAGS = -s -w -X main.version=$(VERSION)

.PHONY: static

# netgo and osusergo keep out the parts of glibc that load shared libraries.
static: build-packages
	CGO_ENABLED=1 go build $(RELEASE_FLAGS) -tags netgo,osusergo -ldflags '$(RELEASE_LDFLAGS) -linkmode external -extldflags -static' -o $(STATIC) ./cmd/sbxc
