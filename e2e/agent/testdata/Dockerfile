# A stand-in for the image of Hermes Agent 0.16.0: its paths, user, s6 folders and entrypoint, with
# scripts in place of the agent. It has no s6-overlay, which both routes replace.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY root/ /
RUN useradd --uid 10000 --create-home --home-dir /opt/data hermes && chown -R hermes:hermes /opt/hermes/.venv && cp /bin/false /init
WORKDIR /opt/hermes
ENV HERMES_HOME=/opt/data PATH=/opt/hermes/bin:/opt/hermes/.venv/bin:/opt/data/.local/bin:${PATH}
ENTRYPOINT ["/init", "/opt/hermes/docker/main-wrapper.sh"]
CMD []
