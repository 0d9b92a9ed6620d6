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
          allow: [github.com/kube-lapse/lapse/decide, github.com/kube-lapse/lapse/metrics, github.com/kube-lapse/lapse/deleter/, github.com/kube-lapse/lapse/informers/internal/, github.com/kube-lapse/lapse/scheduler/wake, github.com/kube-lapse/lapse/e2e/fakeapi]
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
          allow: [github.com/kube-lapse/lapse/decide, github.com/kube-lapse/lapse/heap, github.com/kube-lapse/lapse/metrics, github.com/kube-lapse/lapse/scheduler/wake]
          deny:
            - pkg: github.com/kube-lapse/lapse
              desc: the stages meet only in the engine
        fakes:
          files: ["**/*.go", "!$test"]
          deny:
            - {pkg: github.com/kube-lapse/lapse/e2e/fakeapi, desc: it is for tests}
        deleter:
          files: ["**/deleter/*.go"]
          deny:
            - {pkg: github.com/kube-lapse/lapse/deleter/policystatus, desc: the deleter knows nothing of status}
            - {pkg: github.com/kube-lapse/lapse/deleter/home, desc: the deleter knows nothing of status}
        deleter-parts:
          files: ["**/deleter/*/*.go", "**/deleter/internal/**"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/deleter/internal/limits]
          deny: [{pkg: github.com/kube-lapse/lapse/deleter, desc: its parts know nothing of it or of each other}]
        leaves:
          files: ["**/informers/internal/access/*", "**/informers/internal/graph/*", "**/informers/internal/source/*", "**/informers/internal/clockskew/*", "**/informers/internal/share/*", "**/informers/internal/paging/*", "**/informers/internal/excerpt/*", "**/informers/internal/fresh/*", "**/informers/internal/nested/*", "**/informers/internal/notice/*", "**/informers/internal/clocks/*", "**/informers/internal/groups/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/fresh$, github.com/kube-lapse/lapse/informers/internal/nested$, github.com/kube-lapse/lapse/informers/internal/paging$, github.com/kube-lapse/lapse/informers/internal/excerpt$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it stands on no other part}]
        readers:
          files: ["**/informers/internal/watch/*", "**/informers/internal/apicall/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/notice$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of what a read is for}]
        state:
          files: ["**/informers/internal/state/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/notice$, github.com/kube-lapse/lapse/informers/internal/graph$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it only stores}]
        snapshot:
          files: ["**/informers/internal/snapshot/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/watch$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it makes no request}]
        related:
          files: ["**/informers/internal/related/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/graph$, github.com/kube-lapse/lapse/informers/internal/fresh$, github.com/kube-lapse/lapse/informers/internal/nested$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of policies}]
        releases:
          files: ["**/informers/internal/releases/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/graph$, github.com/kube-lapse/lapse/informers/internal/fresh$, github.com/kube-lapse/lapse/informers/internal/related$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of policies}]
        matches:
          files: ["**/informers/internal/matches/*", "**/informers/internal/policies/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/watch$, github.com/kube-lapse/lapse/informers/internal/apicall$, github.com/kube-lapse/lapse/informers/internal/share$, github.com/kube-lapse/lapse/informers/internal/state$, github.com/kube-lapse/lapse/informers/internal/nested$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of guards}]
        renewals:
          files: ["**/informers/internal/renewals/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/state$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of policies}]
        holders:
          files: ["**/informers/internal/holders/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/watch$, github.com/kube-lapse/lapse/informers/internal/fresh$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of what they show}]
        usage-and-rollouts:
          files: ["**/informers/internal/usage/*", "**/informers/internal/rollouts/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/holders$, github.com/kube-lapse/lapse/informers/internal/clocks$, github.com/kube-lapse/lapse/informers/internal/nested$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: they know nothing of matches or of each other}]
        relative:
          files: ["**/informers/internal/relative/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/watch$, github.com/kube-lapse/lapse/informers/internal/state$, github.com/kube-lapse/lapse/informers/internal/notice$, github.com/kube-lapse/lapse/informers/internal/fresh$, github.com/kube-lapse/lapse/informers/internal/holders$, github.com/kube-lapse/lapse/informers/internal/clocks$, github.com/kube-lapse/lapse/informers/internal/usage$, github.com/kube-lapse/lapse/informers/internal/rollouts$, github.com/kube-lapse/lapse/informers/internal/groups$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it is given the matches}]
        halt-and-health:
          files: ["**/informers/internal/halt/*", "**/informers/internal/health/*"]
          list-mode: lax
          allow: [github.com/kube-lapse/lapse/informers/internal/access$, github.com/kube-lapse/lapse/informers/internal/source$, github.com/kube-lapse/lapse/informers/internal/snapshot$, github.com/kube-lapse/lapse/informers/internal/watch$, github.com/kube-lapse/lapse/informers/internal/notice$, github.com/kube-lapse/lapse/informers/internal/clockskew$, github.com/kube-lapse/lapse/informers/internal/halt$]
          deny: [{pkg: github.com/kube-lapse/lapse/informers, desc: it knows nothing of objects}]
        watches:
          files: ["**/informers/internal/watches/*"]
          deny:
            - {pkg: github.com/kube-lapse/lapse/informers$, desc: no part points back to its facade}
        rules-and-edit:
          files: ["**/cmd/lapse/internal/rules/*", "**/cmd/lapse/internal/edit/*"]
          deny:
            - {pkg: github.com/spf13, desc: it knows nothing of flags}
            - {pkg: github.com/kube-lapse/lapse/cmd/lapse/internal/cli, desc: it knows nothing of flags}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kube-lapse/lapse]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
