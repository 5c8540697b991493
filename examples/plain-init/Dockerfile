# /init as the init of an image that has nothing to do with agents. See docs/init.md.
#
#   docker build -t my-site examples/plain-init
#   docker run -d --name site -p 127.0.0.1:8080:80 my-site
ARG SUPERVISOR_IMAGE=hermes-supervisor:dev
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${SUPERVISOR_IMAGE} AS supervisor

FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends nginx && rm -rf /var/lib/apt/lists/* \
 && ln -sf /dev/stdout /var/log/nginx/access.log && ln -sf /dev/stderr /var/log/nginx/error.log
COPY --from=supervisor /init /init
# Optional: `hermes status`, `hermes service restart web` and the health check.
COPY --from=supervisor /opt/hermes/libexec/hermesctl /usr/local/bin/hermes
COPY supervisor.yaml /etc/hermes/
HEALTHCHECK CMD ["hermes", "health"]
ENTRYPOINT ["/init"]
