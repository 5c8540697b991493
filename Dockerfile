# Builds with or without BuildKit, so it uses no --mount, --chmod or heredoc.
ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM --platform=${BUILDPLATFORM:-linux} ${GO_IMAGE} AS dependencies
ARG TARGETARCH
ENV CGO_ENABLED=0 GOARCH=${TARGETARCH} GOFLAGS="-trimpath -gcflags=all=-dwarf=false -buildvcs=false"
WORKDIR /src
COPY go.mod go.sum ./
# Compiling the large libraries here makes a change to the source rebuild in seconds.
RUN go mod download && go build \
      github.com/charmbracelet/x/vt \
      github.com/coder/websocket \
      github.com/coreos/go-oidc/v3/oidc \
      github.com/docker/cli/opts \
      github.com/docker/docker/client \
      github.com/fsnotify/fsnotify \
      github.com/hashicorp/yamux \
      github.com/modelcontextprotocol/go-sdk/mcp \
      github.com/prometheus/common/expfmt \
      github.com/rs/zerolog \
      github.com/spf13/cobra \
      go.yaml.in/yaml/v3 \
      golang.org/x/crypto/ssh \
      golang.org/x/term \
      k8s.io/client-go/tools/clientcmd \
      k8s.io/client-go/tools/remotecommand \
 && GOARCH=$([ "$(go env GOARCH)" = arm64 ] && echo amd64 || echo arm64) go build \
      archive/tar encoding/json github.com/hashicorp/yamux golang.org/x/sys/unix os/exec regexp

FROM dependencies AS build
COPY . .
ARG VERSION=dev
RUN cp -R rootfs /out && cd /out \
 && mkdir -p opt/hermes/bin opt/hermes/libexec usr/local/bin etc/hermes/supervisor.d etc/ssl/certs \
 && go build -C /src -ldflags "-s -w -X hermes-supervisor/internal/version.Version=${VERSION}" \
      -o /out/opt/hermes/libexec/ ./cmd/... \
 && /src/scripts/other-sandboxd opt/hermes/libexec \
 && /src/scripts/overlay-tree opt/hermes/libexec opt/hermes/overlay && cp -a opt/hermes/overlay/command . && cp -a opt/hermes/overlay/usr/local/bin/s6-* usr/local/bin \
 && mv opt/hermes/libexec/supervisor init \
 && for name in hermes hermesctl; do \
      ln -s ../libexec/shim opt/hermes/bin/$name && ln -s /opt/hermes/libexec/shim usr/local/bin/$name; \
    done \
 && cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ \
 && go list -C /src -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u \
  | while read -r module dir; do \
      find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' \) \
        -exec install -D -m 644 -t "usr/share/doc/hermes-supervisor/licenses/$module" {} +; \
    done \
 && chmod -R u=rwX,go=rX /out

FROM ${BASE_IMAGE}
# A new volume copies the mode of /opt/data. Open to all, it works under any --user; started as
# root, /init gives it to the service user and closes it.
RUN groupadd --gid 10000 hermes \
 && useradd --uid 10000 --gid hermes --home-dir /opt/data --no-create-home --no-log-init --shell /bin/bash hermes \
 && install -d -m 1777 /opt/data
# A sandbox knows an image built on this one by the first label, and boots no supervisor in it.
LABEL io.hermes-supervisor.image=1 \
      org.opencontainers.image.title=hermes-supervisor \
      org.opencontainers.image.description="Keeps AI agents running, each with a Docker sandbox" \
      org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/opt/hermes/bin:${PATH}
VOLUME /opt/data
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["hermes", "health"]
ENTRYPOINT ["/init"]
CMD ["gateway", "run"]
COPY --from=build /out/ /
