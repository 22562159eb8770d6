# docs/performance.md describes the parts. To compare with ARC, set ARC_BIN and ARC_CHARTS.
# BENCHFLAGS='-page docs/performance.md' puts the figures on that page.
PARTS ?= compare
BENCHFLAGS ?=

.PHONY: bench bench-wide bench-node

bench: tools build ## Measure a burst, one job and a stream of jobs, beside the floor and ARC (Linux)
	CGO_ENABLED=0 go run -trimpath ./e2e/bench -arc-bin '$(ARC_BIN)' -arc-charts '$(ARC_CHARTS)' $(BENCHFLAGS) $(PARTS)

bench-wide: PARTS = sizes round-trips releases restart features
bench-wide: bench ## Measure up to 10,000 runners, 50 releases, slow links, restarts and optional features (Linux)

bench-node: ## Time a runner pod's start on a real node (needs root)
	ARC_CHART='$(if $(ARC_CHARTS),$(abspath $(ARC_CHARTS))/gha-runner-scale-set)' $(MAKE) test-node NODE_SUITES=./e2e/node RUN=None TESTFLAGS='-bench PodStart -benchtime 11x'
