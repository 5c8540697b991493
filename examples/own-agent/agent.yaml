# `hermes ask …` reaches the agent. `hermesctl` is still the supervisor's own command.
app: /usr/local/bin/agent

# Each profile's gateway is the agent too.
gateway:
  command: [/usr/local/bin/agent, gateway, run]
  ready: {notify_fd: 3}
