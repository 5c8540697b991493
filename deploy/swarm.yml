# One supervisor on each node that has the label hermes=true. See docs/deploy.md.
#
#   docker node update --label-add hermes=true NODE
#   IMAGE=… docker stack deploy -c deploy/swarm.yml hermes
version: "3.9"

services:
  supervisor:
    image: ${IMAGE:-hermes-supervisor:dev}
    hostname: "hermes-{{.Node.Hostname}}"
    # Gateways get 25 s to finish their work.
    stop_grace_period: 35s
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID]
    # Swarm kills an unhealthy task. With the image's own check, one failing gateway would end them all.
    healthcheck:
      test: [CMD, hermesctl, service, list]
      interval: 10s
      timeout: 10s
      start_period: 60s
    volumes:
      - data:/opt/data
      - {type: tmpfs, target: /tmp}
      # Sandboxes are containers on the node's engine. This mount gives the service user control of
      # that engine and, on a manager, of the whole swarm.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    deploy:
      # A volume and its sandboxes stay on their node. A replicated task could move, and find neither.
      mode: global
      placement:
        constraints: [node.labels.hermes == true]
      # No balancing: a profile is on one node.
      endpoint_mode: dnsrr
      restart_policy: {condition: any, delay: 2s}
      update_config: {order: stop-first, parallelism: 1, failure_action: rollback}

volumes:
  data:
