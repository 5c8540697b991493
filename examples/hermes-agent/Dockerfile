# Hermes Agent with this supervisor in place of s6-overlay. See docs/hermes-agent.md.
#
#   docker build -t hermes-agent-supervised examples/hermes-agent
ARG SUPERVISOR_IMAGE=hermes-supervisor:dev
ARG AGENT_IMAGE=nousresearch/hermes-agent:latest

FROM ${SUPERVISOR_IMAGE} AS supervisor

FROM ${AGENT_IMAGE}
# The supervisor restores the gateways itself, and brings its own init and shim.
RUN rm -f /etc/cont-init.d/02-reconcile-profiles /init /opt/hermes/bin/hermes
COPY --from=supervisor /init /init
COPY --from=supervisor /command/ /command/
COPY --from=supervisor /opt/hermes/ /opt/hermes/
COPY --from=supervisor /etc/hermes/ /etc/hermes/
COPY agent.yaml /etc/hermes/supervisor.d/10-hermes-agent.yaml
# The agent's image has a folder of the volume on PATH, where root must not look for programs.
ENV PATH=/opt/hermes/bin:/opt/hermes/.venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# With `terminal.backend: docker`, the agent then runs its commands in the supervisor's sandboxes.
ENV HERMES_DOCKER_BINARY=/opt/hermes/libexec/docker
LABEL io.hermes-supervisor.image=1
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["hermes", "health"]
ENTRYPOINT ["/init"]
CMD ["gateway", "run"]
