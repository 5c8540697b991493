app: /opt/hermes/.venv/bin/hermes

# The agent finds its profile in HERMES_HOME, which the supervisor sets for each gateway.
gateway:
  command: [/opt/hermes/.venv/bin/hermes, gateway, run, --replace]
