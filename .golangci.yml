version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # What each package may import of ours. docs/architecture.md gives the reasons.
      rules:
        heap-and-metrics:
          files: ["**/heap/*.go", "**/metrics/*.go", "!$test"]
          deny:
            - pkg: github.com/kube-lapse/lapse
              desc: heap and metrics import nothing of ours
        decide:
          files: ["**/decide/**"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/decide]
          deny:
            - pkg: github.com/kube-lapse/lapse
              desc: decide imports nothing of ours
            - pkg: k8s.io/client-go
              desc: decide does no I/O
        stages:
          files: ["**/informers/**", "**/deleter/**"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/decide, github.com/kube-lapse/lapse/metrics, github.com/kube-lapse/lapse/deleter/, github.com/kube-lapse/lapse/informers/internal/]
          deny:
            - pkg: github.com/kube-lapse/lapse
              desc: the stages meet only in the engine
        informers:
          files: ["**/informers/**"]
          deny:
            - pkg: github.com/kube-lapse/lapse/deleter
              desc: the stages meet only in the engine
        scheduler:
          files: ["**/scheduler/**"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/decide, github.com/kube-lapse/lapse/heap, github.com/kube-lapse/lapse/metrics]
          deny:
            - pkg: github.com/kube-lapse/lapse
              desc: the stages meet only in the engine
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kube-lapse/lapse]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
