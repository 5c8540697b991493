# `make up` builds the image and starts this. It works with Compose 1.29 and v2.
services:
  hermes:
    image: ${IMAGE:-hermes-supervisor:dev}
    build: .
    container_name: ${HERMES_CONTAINER:-hermes}
    restart: unless-stopped
    # Gateways get 25 s to finish their work.
    stop_grace_period: 30s
    security_opt:
      - no-new-privileges:${HERMES_NO_NEW_PRIVILEGES:-true}
      # SELinux would deny it the engine's socket and the data folder.
      - label=disable
    # So would userns-remap. Neither confines a container that controls the engine.
    userns_mode: host
    # Passed on only when they are set.
    environment:
      - HERMES_UID
      - HERMES_GID
    volumes:
      - ${HERMES_DATA:-~/.hermes}:/opt/data
      # Sandboxes are containers on the host's engine. This mount gives the service user
      # control of that engine.
      - ${HERMES_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
