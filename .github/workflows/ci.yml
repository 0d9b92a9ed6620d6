name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Cache the control plane and the tools
        uses: actions/cache@v4
        with:
          path: ~/.cache/lapse
          key: tools-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('bench/sandbox/modules/*', '.ci/run') }}
      - run: .ci/run
