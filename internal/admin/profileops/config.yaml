# This profile's settings. An agent may keep its own keys here too.
# An edit applies from the next sandbox command; nothing needs a restart.
#   hermesctl -p NAME config get                        what is in force, and from where
#   hermesctl -p NAME config set terminal.timeout 600   checks the value first

# The sandbox in which the agent's commands run. The commented lines show defaults.
terminal:
  backend: docker
  # docker_image: nikolaik/python-nodejs:python3.11-nodejs20
  # cwd: /workspace
  # timeout: 180                # seconds for one command; 0 is no limit
  # container_cpu: 1            # cores
  # container_memory: 5120      # MB
  # container_pids: 256         # processes and threads
  # container_persistent: true  # keep /workspace and /root in this folder, under sandboxes/
  # docker_network: true
  # docker_volumes: []          # as for docker run -v: ["/srv/data:/data:ro"]
  # docker_env: {}              # plain variables: {TZ: UTC}
  # docker_forward_env: []      # secrets from .env that commands may see: [GITHUB_TOKEN]
