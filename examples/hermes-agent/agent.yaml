app: /opt/hermes/.venv/bin/hermes

gateway:
  # The agent tells its gateways apart by the -p in their command lines.
  command: [/opt/hermes/.venv/bin/hermes, -p, "{profile}", gateway, run, --replace]
  # The agent exits 0 only when it means to stay down.
  restart: on-failure
  # It finishes its running turns first, for up to 180 s. Give `docker run` --stop-timeout 210.
  stop: {timeout: 200s}
