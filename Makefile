IMAGE ?= lapse:local
ARCH ?= $(shell go env GOARCH)
# podman and buildah take the same arguments.
BUILDER ?= docker
# These leave out unused parts of two libraries, either of which keeps the linker from dropping dead code.
# So do the templates of "lapse ui", which the tag noui leaves out of the image.
TAGS := -tags=grpcnotrace,kustomize_disable_go_plugin_support
GOBIN ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)

.PHONY: build install image demo sandbox screenshot test test-unit test-first-half test-second-half lint bench bench-cluster generate manifest

build: ## Build bin/lapse and bin/lapse-bench, and the links by which kubectl finds lapse
	go build $(TAGS) -o bin/ ./cmd/...
	ln -sf lapse bin/kubectl-lapse
	ln -sf lapse bin/kubectl_complete-lapse

install: ## Put lapse and those links in GOBIN
	go build $(TAGS) -o "$(GOBIN)/" ./cmd/lapse
	ln -sf lapse "$(GOBIN)/kubectl-lapse"
	ln -sf lapse "$(GOBIN)/kubectl_complete-lapse"

image: ## Build IMAGE for ARCH. It is pushed nowhere
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build $(TAGS),noui -trimpath -ldflags='-s -w' -o bin/image/ ./cmd/lapse
	$(BUILDER) build --platform linux/$(ARCH) --file Dockerfile --tag $(IMAGE) bin/image

demo: ## Show lapse at work on a throwaway control plane
	go build $(TAGS) -o bin/ ./cmd/lapse
	go run ./e2e/demo

sandbox: build ## Run a throwaway control plane until interrupted. With SEED=1 it has lapse running, and lifelike objects
	rm -f bin/kubeconfig
	$(if $(SEED),go run ./e2e/tour,bin/lapse-bench sandbox bin/kubeconfig)

screenshot: build ## Write docs/ui.png. Needs Chromium
	go run ./e2e/tour -screenshot docs/ui.png

# The real-server tests spend their time waiting for deadlines, so more of them than there are cores can run at once.
# Some need their control plane to themselves, so the tests run in two halves, each of which starts its own.
TEST := go test -race -count=1 -parallel=5 -timeout=45m
HALF := '^Test(A|Un)'

test: ## Run every test, the real-server ones too
	go run ./e2e/prepare
	go build -race ./... # or each half would compile the same
	$(MAKE) -j2 test-first-half test-second-half

test-unit: ## Run the tests that need no control plane. "make test" has them too, with -race
	go test -count=1 $$(go list ./... | grep -v '/e2e$$')

test-first-half:
	$(TEST) -run $(HALF) ./...

test-second-half:
	$(TEST) -skip $(HALF) ./...

lint: ## Needs golangci-lint 2.12 or later
	golangci-lint run ./...

bench: ## The hot path, in memory
	go test -run='^$$' -bench=. -benchmem ./heap ./decide/... ./scheduler ./informers/internal/groups

bench-cluster: build ## Lateness, start-up and memory against the real server; about an hour
	go build $(TAGS),noui -o bin/controller/ ./cmd/lapse
	bin/lapse-bench run --lapse bin/controller/lapse

generate: ## Write the CRDs and deep copies from the API types
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./decide/api/... output:crd:dir=deploy/crds
	for crd in deploy/crds/*.yaml; do awk -f deploy/crds/keep-nulls.awk $$crd >deploy/chart/crds/$${crd##*/}; done
	cp deploy/chart/crds/*.yaml deploy/crds/

manifest: ## Write deploy/install.yaml from the chart. Needs helm
	helm template lapse deploy/chart --namespace lapse --kube-version 1.30.0 >deploy/install.yaml.new
	{ echo '# Written by "make manifest" from deploy/chart, with its default values. It grants no right to delete.'; \
	  cat deploy/namespace.yaml; grep -v -e '^# Source: ' -e '^ *$$' deploy/install.yaml.new; } >deploy/install.yaml
	rm deploy/install.yaml.new
