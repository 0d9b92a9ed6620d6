# "goreleaser release --snapshot --clean --skip=docker" builds the archives into dist, and publishes nothing.
# For images, leave out --skip and set IMAGE to a repository, such as registry.example.com/lapse.
version: 2
project_name: lapse

builds:
  - &build
    id: lapse
    main: ./cmd/lapse
    binary: lapse
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [grpcnotrace, kustomize_disable_go_plugin_support] # as in the Makefile
    ldflags: [-s -w]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: lapse-bench
    main: ./cmd/lapse-bench
    binary: lapse-bench
  - <<: *build
    id: image
    tags: [grpcnotrace, kustomize_disable_go_plugin_support, noui]
    goos: [linux]

archives:
  - ids: [lapse, lapse-bench]
    files: [LICENSE, README.md, docs/*, deploy]

dockers:
  - ids: [image]
    use: buildx
    goarch: amd64
    build_flag_templates: [--platform=linux/amd64]
    image_templates: [&amd64 "{{ .Env.IMAGE }}:{{ .Version }}-amd64"]
  - ids: [image]
    use: buildx
    goarch: arm64
    build_flag_templates: [--platform=linux/arm64]
    image_templates: [&arm64 "{{ .Env.IMAGE }}:{{ .Version }}-arm64"]

docker_manifests:
  - name_template: "{{ .Env.IMAGE }}:{{ .Version }}"
    image_templates: [*amd64, *arm64]

release:
  draft: true
  extra_files:
    - glob: deploy/install.yaml
