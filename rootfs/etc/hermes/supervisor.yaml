# The image's configuration. Leave this file as it is and put your changes in
# /etc/hermes/supervisor.d/*.yaml, which is merged over it key by key.
# `/init --check` validates the result.

user: hermes
data_dir: /opt/data
logs: {max_size: 1MB, keep: 10}

# The template for each profile's service. {profile} is the profile's name, and {socket} is where
# its built-in gateway serves. A new `command` drops the `ready` and `health` given here.
gateway:
  command: [hermes, -p, "{profile}", gateway, run, --replace]
  ready: {http: "http://gateway/health", socket: "{socket}"}
  health: {http: "http://gateway/health", socket: "{socket}", interval: 10s}

services:
  # `hermesctl`, because `hermes` would go to the agent's own program when `app` is set.
  dashboard:
    command: [hermesctl, dashboard, --notify-fd, "3"]
    enabled: ${HERMES_DASHBOARD:-false}
    ready: {notify_fd: 3}
  metrics:
    command: [hermesctl, metrics, --listen, "${HERMES_METRICS_ADDR}", --notify-fd, "3"]
    only_if_set: HERMES_METRICS_ADDR
    ready: {notify_fd: 3}
  hermes-api:
    command: [hermesctl, api-key, serve, --notify-fd, "3", --, "${HERMES_API_ADDR}"]
    only_if_set: HERMES_API_ADDR
    ready: {notify_fd: 3}
    stop: {timeout: 26s}
