.DEFAULT_GOAL := help
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

# Narrow or repeat a run: make test PACKAGES=./e2e TESTFLAGS='-run Burst -count 5'
PACKAGES ?= ./...
TESTFLAGS ?=

include make/tools.mk
include $(filter-out make/tools.mk,$(wildcard make/*.mk))

.PHONY: help build lint test

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sort -t: -k1,1 | awk -F ':.*## ' '{ printf "  %-15s %s\n", $$1, $$2 }'

build: ## Build bin/dayfly
	CGO_ENABLED=0 go build -trimpath -o bin/dayfly ./cmd/listener

lint: lint-tools ## Lint all Go code, tests included
	"$(DAYFLY_TOOLS)/golangci-lint" run --allow-serial-runners $(PACKAGES)

# The race detector's own runtime crashes now and then on the simulation's millions of fake timers.
# The end-to-end tests run the same product code under it.
test: tools ## Run the unit, property and end-to-end tests with the race detector
	go list $(PACKAGES) | sed '\|/e2e/simulation$$|d' | CGO_ENABLED=1 xargs -r go test -race -timeout 30m $(TESTFLAGS)
	go list $(PACKAGES) | sed -n '\|/e2e/simulation$$|p' | CGO_ENABLED=0 xargs -r go test -timeout 30m $(TESTFLAGS)
