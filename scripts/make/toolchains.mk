.PHONY: test-toolchains

# Tests the policies that sbxc init writes, with Maven and with the caller's own Cargo and pyenv.
test-toolchains: build-packages
	@scripts/install-packages scripts/packages/heavy/toolchains.txt
	go test -tags toolchains ./test -count 1 -run '^TestInit'
