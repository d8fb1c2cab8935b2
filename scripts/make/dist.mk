VERSION ?= $(shell scripts/version)
STATIC = dist/sbxc-linux-$(shell go env GOARCH)
SLIM = dist/sbxc-run-linux-$(shell go env GOARCH)
IMAGE = dist/sbxc-image-$(shell go env GOARCH).tar
RELEASE_FLAGS = -trimpath -buildvcs=false
RELEASE_LDFLAGS = -s -w -X main.version=$(VERSION)

.PHONY: static slim image dist test-dist check-licences

lint: check-licences

# netgo and osusergo exclude the parts of glibc that load shared libraries.
static: build-packages
	CGO_ENABLED=1 go build $(RELEASE_FLAGS) -tags netgo,osusergo -ldflags '$(RELEASE_LDFLAGS) -linkmode external -extldflags -static' -o $(STATIC) ./cmd/sbxc

slim:
	CGO_ENABLED=0 go build $(RELEASE_FLAGS) -ldflags '$(RELEASE_LDFLAGS)' -o $(SLIM) ./cmd/sbxc-run

image: static
	@scripts/install-packages scripts/packages/heavy/dist.txt
	go run ./packaging/notices >dist/NOTICES
	packaging/image/build $(VERSION) $(STATIC) dist/NOTICES $(IMAGE)

# The package's files take the time of the last commit, so that the build is reproducible.
dist: export SOURCE_DATE_EPOCH = $(shell git log -1 --format=%ct)
dist: static slim
	@scripts/install-packages scripts/packages/heavy/dist.txt
	find dist -mindepth 1 ! -path $(STATIC) ! -path $(SLIM) -delete
	for arch in amd64 arm64; do \
		CGO_ENABLED=0 GOOS=darwin GOARCH=$$arch go build $(RELEASE_FLAGS) -ldflags '$(RELEASE_LDFLAGS)' -o dist/sbxc-darwin-$$arch ./cmd/sbxc || exit; \
	done
	go run ./packaging/notices >dist/NOTICES
	go run -tags manpage -ldflags '$(RELEASE_LDFLAGS)' ./cmd/sbxc manpage $$(git log -1 --format=%cs) >dist/sbxc.1
	packaging/deb/build $(VERSION) $(STATIC) dist/sbxc.1 dist/NOTICES dist
	packaging/image/build $(VERSION) $(STATIC) dist/NOTICES $(IMAGE)
	git archive --prefix sbxc-$(VERSION)/ -o dist/sbxc-$(VERSION)-source.tar.gz HEAD
	$(MAKE) sdk-packages
	cp LICENSE dist/
	cd dist && sums=$$(sha256sum *) && echo "$$sums" >SHA256SUMS

test-dist: dist
	go test -tags dist ./packaging -count 1

check-licences: build-packages
	go run ./packaging/notices >/dev/null
