.PHONY: fuzz-services

FUZZTIME ?= 1m

fuzz-services:
	for target in service:Login postgres:Opening postgres:Session redis:Requests redis:Replies nats:Requests nats:Replies; do \
		go test ./runner/internal/proxy/$${target%:*} -run '^$$' -fuzz Fuzz$${target#*:} -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done
