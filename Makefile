.PHONY: build demo test lint bench bench-cluster generate

build: ## Build bin/lapse and bin/lapse-bench
	go build -o bin/ ./cmd/...

demo: ## Show lapse at work on a throwaway control plane
	go build -o bin/ ./cmd/lapse
	go run ./e2e/demo

# The real-server tests spend their time waiting for deadlines, so more of them than there are cores can run at once.
# The timeout leaves room for the first run, which may have to build the control plane.
test: ## Run every test, the real-server ones too
	go test -race -count=1 -parallel=6 -timeout=45m ./...

lint: ## Needs golangci-lint 2.12 or later
	golangci-lint run ./...

bench: ## The hot path, in memory
	go test -run='^$$' -bench=. -benchmem ./heap ./decide/... ./scheduler

bench-cluster: build ## Lateness, start-up and memory against the real server; about 40 minutes
	bin/lapse-bench run

generate: ## Write the CRDs and deep copies from the API types
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./decide/api/... output:crd:dir=deploy/crds
