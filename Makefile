CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
DEBUG := $(TARGET_DIR)/debug
RELEASE := $(TARGET_DIR)/release
TOOLS := $(or $(HPA_GUARD_TOOLS),.tools)

.PHONY: help tools test test-fast test-browser lint demo playground conformance docs bench soak fuzz manifests
.PHONY: real-test cluster-test dist deploy

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

tools: ## Install etcd, Kubernetes, Helm, promtool, Flux, Argo CD and kustomize into .tools
	@scripts/setup-tools
	@scripts/setup-tools flux argocd kustomize

# The tests wait much of the time, so one thread more than there are cores keeps those busy.
test: export RUST_TEST_THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
test: tools ## Run every test, against a real API server
	$(CARGO) test --locked --workspace

test-fast: ## Run the tests that need no control plane and no tools
	$(CARGO) test --locked --workspace --lib --bins --test cli

test-browser: tools ## Open the HTML report in headless Chromium
	$(CARGO) test --locked --workspace --test e2e -- --ignored a_browser

lint: ## Check formatting, clippy, the dependencies' licences and sources, and the workflow
	@scripts/setup-tools cargo-deny actionlint
	$(TOOLS)/cargo-deny/cargo-deny --locked check licenses bans sources
	$(TOOLS)/actionlint/actionlint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	cp Cargo.lock fuzz/
	RUSTFLAGS='--cfg fuzzing' $(CARGO) clippy --manifest-path fuzz/Cargo.toml -- -D warnings

demo: ## Play five real incidents, two Helm releases and a simulation against a local control plane
playground: ## Run that control plane and the guard for your own files, until Ctrl-C
demo playground:
	@scripts/setup-tools kubernetes-1.34 helm-4
	$(CARGO) build --locked --workspace --bins
	@$(DEBUG)/testbed $@ --guard $(DEBUG)/hpa-guard

conformance: ## Compare the guard, explain and simulate with the real controllers (COUNT=1100 HISTORIES=500 STEPS=400 FLEETS=120 SEED=1)
	@scripts/setup-tools kubernetes-1.34 kubernetes-1.30 helm-3 helm-4
	$(CARGO) build --locked --workspace --bins
	@for version in 1.34 1.30; do HPA_GUARD_KUBERNETES=$$version $(DEBUG)/testbed conformance \
		--guard $(DEBUG)/hpa-guard --count $(or $(COUNT),1100) --seed $(or $(SEED),1) || exit; done
	@$(DEBUG)/testbed releases --guard $(DEBUG)/hpa-guard \
		--count $(or $(HISTORIES),500) --seed $(or $(SEED),1)
	@$(DEBUG)/testbed explanations --guard $(DEBUG)/hpa-guard --seed $(or $(SEED),1)
	@$(DEBUG)/testbed fleets --guard $(DEBUG)/hpa-guard --count $(or $(FLEETS),120) --seed $(or $(SEED),1)
	HPA_GUARD_PREVIEWS=300 $(CARGO) test --locked --workspace --test e2e preview::generated -- --nocapture
	@$(DEBUG)/testbed steps --count $(or $(STEPS),400) --seed $(or $(SEED),1) --out $(TARGET_DIR)/steps.jsonl
	HPA_GUARD_STEPS=$(TARGET_DIR)/steps.jsonl $(CARGO) test --locked --workspace --lib scaling::tests::replay -- --nocapture

docs: ## Regenerate the rule pages in docs/
	UPDATE_DOCS=1 $(CARGO) test --locked --workspace --lib rule_pages

BENCHES := bench-bursts bench-previews bench-races bench-webhook bench-findings bench-releases bench-check bench-simulate
.PHONY: $(BENCHES)

bench: ## Run every benchmark below but the soak, and fail if any misses a goal (Linux)
	@$(MAKE) --keep-going --jobs=1 $(BENCHES)

bench-bursts: ## Measure what a release costs, and count wrong verdicts in bursts
bench-previews: ## The same with the pod preview on
bench-races: ## Send racing writes to two replicas (RELEASED=an earlier binary, for one of them)
bench-webhook: ## Measure CPU, memory and latency with 10,000 workloads, beside OPA
bench-findings: ## Measure the audit's memory in namespaces with very many findings
bench-releases: ## Measure the guard's memory with twenty large Helm releases at once
bench-check: ## Measure how `check` grows from 1,000 workloads to 10,000
bench-simulate: ## Measure an hour of `simulate` with 1,000 HPAs, and with 10,000
soak: ## Churn objects for 10 minutes, and check that memory stays flat (Linux)
bench-races: FLAGS = $(if $(RELEASED),--released $(RELEASED))
bench-previews: FLAGS = --pod-preview
$(BENCHES) soak:
	@scripts/setup-tools kubernetes-1.34 helm-3 helm-4 opa
	$(CARGO) build --locked --release --workspace --bins
	@$(RELEASE)/testbed $(@:bench-previews=bench-bursts) --guard $(RELEASE)/hpa-guard $(FLAGS)

FUZZ_SECONDS ?= 300
fuzz: ## Run each fuzz target for 5 minutes (needs cargo-fuzz)
	cp Cargo.lock fuzz/
	for target in $$(ls fuzz/seeds); do \
	  mkdir -p fuzz/corpus/$$target && \
	  $(CARGO) fuzz run --sanitizer none --codegen-units 16 $$target fuzz/corpus/$$target fuzz/seeds/$$target \
	    -- -max_total_time=$(FUZZ_SECONDS) -timeout=20 || exit; \
	done

manifests: ## Regenerate deploy/hpa-guard.yaml from the chart
	@scripts/setup-tools helm-4
	manifests=$$(scripts/render-deploy) && printf '%s\n' "$$manifests" > deploy/hpa-guard.yaml

ARCH ?= $(if $(filter aarch64 arm64,$(shell uname -m)),arm64,amd64)
IMAGES := $(TARGET_DIR)/images
# arm64 is cross-compiled where the standard library and a linker for it are installed.
ARM64_STD = $(shell $(or $(CROSS_RUSTC),rustc) --print target-libdir --target aarch64-unknown-linux-gnu)
DIST_ARCHS = $(sort $(ARCH) $(and $(wildcard $(ARM64_STD)),$(shell command -v aarch64-linux-gnu-gcc),arm64))

$(IMAGES)/%/image.tar: Dockerfile .dockerignore LICENSE Cargo.toml Cargo.lock scripts/build-image \
		$(shell find src deploy/examples/rules -type f)
	scripts/build-image $* $(@D)

dist: ## Build what a release ships into dist/ (needs buildah)
	@scripts/setup-tools helm-4
	@$(MAKE) --no-print-directory $(DIST_ARCHS:%=$(IMAGES)/%/image.tar)
	scripts/dist $(DIST_ARCHS:%=$(IMAGES)/%)
	@$(if $(filter arm64,$(DIST_ARCHS)),,echo "arm64: not built, for want of Rust's library for it or of aarch64-linux-gnu-gcc")

NEEDS_IMAGE = $(if $(IMAGE),,$(error name the image's repository: make $@ IMAGE=registry.example/hpa-guard))

deploy: ## Build the image, push it to IMAGE, and install the chart with its digest (needs buildah, skopeo and helm)
	@$(NEEDS_IMAGE)$(MAKE) --no-print-directory $(IMAGES)/$(ARCH)/image.tar
	scripts/deploy $(IMAGES)/$(ARCH)/image.tar '$(IMAGE)' $(HELM_FLAGS)

real-test: ## Test the image on a real node, with Argo CD and Traefik (needs root; PARTS picks some)
	@scripts/confine true
	@scripts/setup-tools kubernetes-1.34 helm-3 helm-4
	@scripts/setup-node
	@$(MAKE) --no-print-directory $(IMAGES)/$(ARCH)/image.tar
	$(CARGO) build --locked --workspace --bins
	scripts/confine $(DEBUG)/testbed $@ --built $(IMAGES)/$(ARCH) $(PARTS)
	$(if $(PARTS),,HPA_GUARD_RELEASED=$(abspath $(TOOLS))/node/released-program \
		$(CARGO) test --locked --workspace --test e2e -- --ignored beside_a_released_replica)

cluster-test: ## Install the image at IMAGE on your current cluster, test it, and remove it (needs kubectl and helm)
	$(NEEDS_IMAGE)$(CARGO) build --locked --workspace --bins
	$(DEBUG)/testbed $@ --guard $(DEBUG)/hpa-guard --image '$(IMAGE)'
