CARGO ?= cargo
BIN := $(or $(CARGO_TARGET_DIR),target)/debug

.PHONY: help tools test lint demo playground docs

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

tools: ## Install etcd, Kubernetes and Helm into .tools
	@scripts/setup-tools

test: tools ## Run every test, against a real API server
	$(CARGO) test --locked --workspace

lint: ## Check formatting and run clippy
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

demo: ## Play five real incidents against a local control plane
playground: ## Run that control plane and the guard for your own files, until Ctrl-C
demo playground:
	@scripts/setup-tools kubernetes-1.34
	$(CARGO) build --locked --workspace --bins
	@$(BIN)/testbed $@ --guard $(BIN)/hpa-guard

docs: ## Regenerate the rule pages in docs/
	UPDATE_DOCS=1 $(CARGO) test --locked --lib rule_pages
