IMAGE   ?= hermes-supervisor:dev
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Where make install puts it; DESTDIR goes in front, for a staged install.
PREFIX  ?= /usr/local
BIN     := bin
# Which end-to-end tests to run: make e2e PKG=./e2e/users RUN=TestShim ARGS=-v
PKG     ?= $(filter-out ./e2e/platforms/,$(sort $(dir $(wildcard ./e2e/*/*_test.go))))
RUN     ?= .
ARGS    ?=
# Which of docker-current, podman, arm64, vm, kubernetes and apptainer `make test-platforms` runs; by default all.
PLATFORM ?=

# With the Dockerfile's flags everywhere, building, linting, the end-to-end tests and the stand-in
# for the Go image share their compiled packages. Nothing here keeps debug information.
GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath -gcflags=all=-dwarf=false
STATIC  := CGO_ENABLED=0
# The product, and the modules that keep the tests' dependencies out of its go.mod.
MODULES := . e2e deploy/manifest

export IMAGE VERSION GOFLAGS

.PHONY: build install image overlay dist up down tools test test-full test-platforms unit e2e bench soak lint tidy clean help

build: ## Build the programs into bin/
	$(STATIC) go build -ldflags '-s -w -X hermes-supervisor/internal/version.Version=$(VERSION)' -o '$(BIN)/' ./cmd/...
	scripts/other-sandboxd '$(BIN)'

install: build ## Install them on this machine; PREFIX=~/.local needs no root
	@scripts/install-tree '$(BIN)' '$(PREFIX)' '$(DESTDIR)'

image: ## Build the image; OFFLINE=1 uses local stand-ins for its bases
	scripts/build-image $(IMAGE)

overlay: ## Pack the tree that replaces s6-overlay into dist/; GOARCH=arm64 for another machine
	@scripts/overlay-tar

dist: ## Make the archives, overlays, .deb packages and checksums in dist/
	@scripts/dist

up: image ## Start docker-compose.yml and wait until it is healthy
	@scripts/up

down: ## Stop it; the data stays
	scripts/compose down

tools: ## Install the Debian packages that the tests need
	@scripts/install-packages

test: unit e2e ## Run the unit tests, then the end-to-end tests

test-full: export E2E_FULL = 1
test-full: test ## The same, with the slow tests too

unit: tools ## Run the unit tests, which need no Docker
	go test -vet=off -race ./...
	go test -C e2e -vet=off -race ./interop/...
	$(STATIC) go test -C deploy/manifest -vet=off -count=1 ./...

e2e: tools ## Rebuild the image, pulling nothing, and run the end-to-end tests
	OFFLINE=1 scripts/build-image $(IMAGE) -q
	$(STATIC) E2E_IMAGE=$(IMAGE) go test -C e2e -vet=off -tags e2e -count=1 -p 2 -parallel 4 -timeout 60m -run '$(value RUN)' $(ARGS) $(patsubst ./e2e/%,./%,$(PKG))

test-platforms: tools ## Test on current engines, in a VM and as arm64; PLATFORM=podman picks one
	scripts/stand-in $(if $(filter kubernetes apptainer,$(PLATFORM)),node,sid) & OFFLINE=1 scripts/build-image $(IMAGE) -q && wait $$!
	$(STATIC) E2E_IMAGE=$(IMAGE) E2E_PLATFORM='$(or $(PLATFORM),all)' go test -C e2e -vet=off -tags e2e -count=1 -v -parallel 4 -timeout 90m -run '$(value RUN)' $(ARGS) ./platforms

soak: export SOAK_TIME ?= 10m
soak: export SOAK_SEED ?= $(shell date +%s)
soak: ## Run 50 profiles under random faults for SOAK_TIME (10m); SOAK_SEED repeats a run
	$(MAKE) e2e PKG=./e2e/soak ARGS='-v -timeout 0'

bench: build ## Measure this product and its peers, as root: make bench ROWS=boot-100,drop ARGS=-quick
	$(STATIC) go build -o bin/bench/ ./bench
	peers=$$(bench/install-peers) && PATH="$$peers:$$PATH:/usr/sbin" bin/bench/bench -rows '$(ROWS)' -json bin/bench/results.json $(ARGS)

lint: ## Run go vet and golangci-lint in every module
	for module in $(MODULES); do \
	  (cd $$module && $(STATIC) go vet -tags e2e ./... && $(STATIC) '$(CURDIR)/scripts/golangci-lint' run) || exit; \
	done

tidy: ## Run go mod tidy in every module; do it after changing a dependency
	for module in $(MODULES); do go mod tidy -C $$module || exit; done

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' Makefile
