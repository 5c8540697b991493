#!/command/with-contenv sh
# The container's command is a program if there is one by that name, and else a verb of the agent.
command -v "${1:-}" >/dev/null || set -- /opt/hermes/.venv/bin/hermes "$@"
HOME=/opt/data exec /opt/hermes/docker/as-hermes "$@"
