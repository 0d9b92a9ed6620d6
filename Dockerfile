# The context holds the static binary, which "make image" and goreleaser both put there.
FROM scratch
COPY lapse /lapse
LABEL org.opencontainers.image.title="lapse" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
ENTRYPOINT ["/lapse"]
