# An agent of your own on top of the supervisor. See docs/own-agent.md.
#
#   docker build -t my-agent examples/own-agent
ARG SUPERVISOR_IMAGE=hermes-supervisor:dev
FROM ${SUPERVISOR_IMAGE}
COPY agent /usr/local/bin/agent
COPY agent.yaml /etc/hermes/supervisor.d/10-agent.yaml
