# docs/development.md explains the targets. Each installs the tools that it lacks into .tools.

# The settings of test-proxmox are text, which make must not expand, and no other target gets them.
CLUSTER := PROXMOX_VE_ENDPOINT PROXMOX_VE_API_TOKEN PROXMOX_VE_INSECURE NODE STORE BRIDGE VMIDS ROWS
$(foreach name,$(CLUSTER),$(eval override $(name) := $$(value $(name))))
unexport $(CLUSTER)
$(foreach name,$(CLUSTER),$(eval test-proxmox: override export $(name) := $$($(name))))

VERSION   := $(shell sed -n 's/^version: *//p' galaxy.yml)
PLATFORM   = $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
LIBEXEC   := libexec
DIST      := dist
PACKAGES  := ./...
RACE      := yes
SANITY    := 2.16 2.20

TOOLS   := $(CURDIR)/.tools
INSTALL := tests/tools/install.sh go
SCRIPTS := .ci/run scripts/fleet-vms tests/ansible/lint tests/proxmox/settings.sh tests/release/dist.sh \
	tests/sanity/run tests/tools/install.sh

export PATH := $(PATH):$(TOOLS)/go/bin
export CGO_ENABLED := 0
# As for a release, so that lint, the tests and the tests of a release compile each dependency once.
export GOFLAGS += -trimpath
WITH_ANSIBLE := PATH="$(TOOLS)/ansible-2.20/bin:$(TOOLS)/ansible/bin:$$PATH" LC_ALL=C.UTF-8

# Nothing of the machine, its settings or the time goes in, so a rebuild gives the same bytes.
GO_BUILD = GOOS=$(word 1,$(subst -, ,$(PLATFORM))) GOARCH=$(word 2,$(subst -, ,$(PLATFORM))) \
	GOFLAGS=-mod=readonly GOAMD64=v1 GOARM64=v8.0 GOWORK=off \
	go build -trimpath -buildvcs=false -ldflags='-s -w -X main.version=$(VERSION)'

# The suites start programs that Go's test cache cannot see, and spend much of their time waiting for them.
# Lint has vet, which would else go through every dependency once more.
GO_TEST = go test -count=1 -vet=off -p 2 -parallel 4 $(TEST_ARGS)

# On Linux the race detector needs cgo, and so compiles everything a second time. To keep that short, there is no debug
# information, no vet (lint has it), and none of the detector's one-second sleep at each exit.
GO_TEST_RACE = CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -vet=off -gcflags=all=-dwarf=false

.NOTPARALLEL:
.PHONY: build binaries tools unit test test-whole test-proxmox lint sanity demo bench dist clean

build:
	@$(INSTALL)
	@$(MAKE) -s binaries

binaries:
	$(GO_BUILD) -o "$(LIBEXEC)/fleet-vms-$(PLATFORM)" ./modules
	$(GO_BUILD) -o "$(LIBEXEC)/fleet-vms-sim-$(PLATFORM)" ./modules/sim

tools:
	@$(INSTALL) tofu-1.11.5 tofu-1.9.1 ansible-2.16 ansible-2.20 mirror postgres pgbouncer minio openssh actionlint

unit: PACKAGES := ./internal/... ./modules/... ./tests/repo/...
unit:
	@$(INSTALL)
	$(if $(RACE),$(GO_TEST_RACE),go test) -short $(TEST_ARGS) $(PACKAGES)

test: tools
	$(GO_TEST) -timeout 20m $(PACKAGES)

test-whole: tools
	FLEET_TEST_WHOLE=1 $(GO_TEST) -timeout 3h $(PACKAGES)

# With exec, the signal that make passes on reaches the program that must remove the VMs.
test-proxmox:
	@tests/proxmox/settings.sh
	@$(INSTALL) proxmox
	@$(GO_BUILD) -o "$(TOOLS)/test-proxmox/" ./modules ./tests/proxmox
	@exec "$(TOOLS)/test-proxmox/proxmox" -binary "$(TOOLS)/test-proxmox/modules" -mirror "$(TOOLS)/mirror" \
		-provider-module tests/tools/go.mod

# golangci-lint caches findings by content but with absolute paths, so a shared cache replays another checkout's.
lint:
	@$(INSTALL) lint ansible-2.20
	GOLANGCI_LINT_CACHE="$(TOOLS)/lint-cache" .tools/lint/bin/golangci-lint run --allow-parallel-runners
	.tools/lint/bin/ruff check
	.tools/lint/bin/ruff format --check
	.tools/lint/bin/mypy
	.tools/lint/bin/shellcheck $(SCRIPTS)
	$(WITH_ANSIBLE) tests/ansible/lint

sanity:
	@$(INSTALL) $(SANITY:%=sanity-%)
	for release in $(SANITY); do tests/sanity/run $$release $(SANITY_ARGS) || exit; done

demo:
	@$(INSTALL) ansible proxmox openssh
	@$(WITH_ANSIBLE) go run -trimpath ./tests/release/demo

bench:
	@$(INSTALL) tofu-1.11.5 ansible-2.20 mirror postgres
	go test ./tests/bench -run '^$$' -bench 'Fleet|Together' -benchtime 1x -timeout 3h -v $(BENCH_ARGS)

dist:
	@$(INSTALL) ansible
	@$(WITH_ANSIBLE) tests/release/dist.sh $(VERSION) "$(DIST)" $(PLATFORMS)

clean:
	rm -rf libexec dist
