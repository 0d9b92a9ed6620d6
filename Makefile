.PHONY: build demo test lint bench bench-cluster generate

build: ## Build bin/lapse
	go build -o bin/lapse ./cmd/lapse

demo: build ## Show lapse at work on a throwaway control plane
	go run ./e2e/demo

# The real-server tests spend their time waiting for deadlines, so more of them than there are cores can run at once.
# The timeout leaves room for the first run, which may have to build the control plane.
test: ## Run every test, the real-server ones too
	go test -race -count=1 -parallel=6 -timeout=45m ./...

lint: ## Needs golangci-lint 2.12 or later
	golangci-lint run ./...

bench: ## The hot path, in memory
	go test -run='^$$' -bench=. -benchmem ./heap ./decide/... ./scheduler

bench-cluster: ## Start-up, lateness and memory against the real server; about ten minutes
	go test -run='^$$' -bench=. -benchtime=5x -timeout=45m ./e2e

generate: ## Write the CRDs and deep copies from the API types
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./decide/api/... output:crd:dir=deploy/crds
