.PHONY: test-compat record-release

# These tests are also part of make test.
test-compat: test-packages
	go test ./test/compat -count 1

# Adds this checkout's API, flags, JSON keys and stored files to what later versions must keep.
# The checks run first, so that nothing is recorded if anything would be dropped.
record-release: test-compat
	@[ -n "$(RELEASE)" ] || { echo "name the release: make record-release RELEASE=1.2.0"; exit 1; }
	@[ ! -e "test/compat/testdata/releases/$(RELEASE)" ] || { echo "release $(RELEASE) is already recorded"; exit 1; }
	SBXC_RECORD_RELEASE=$(RELEASE) go test ./test/compat -count 1
