.PHONY: fuzz-services test-current-servers

FUZZTIME ?= 1m

fuzz-services:
	for target in service:Login postgres:Opening postgres:Session redis:Requests redis:Replies nats:Requests nats:Replies; do \
		go test ./runner/internal/proxy/$${target%:*} -run '^$$' -fuzz Fuzz$${target#*:} -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

CURRENT_SERVERS ?= $(CURDIR)/.tools/current-servers

$(CURRENT_SERVERS)/bin/nats-server:
	micromamba create -y -p $(CURRENT_SERVERS) -c conda-forge 'redis-server>=8' 'postgresql>=17'
	GOBIN=$(@D) go install github.com/nats-io/nats-server/v2@v2.12.1

test-current-servers: $(CURRENT_SERVERS)/bin/nats-server
	SBXC_TEST_SERVERS=$(<D) go test -tags currentservers $(addprefix ./runner/internal/proxy/,postgres redis nats)
