# With no `gateway:` there are no profiles, and with no `data_dir:` logs go to stdout only.
services:
  prepare:
    type: oneshot
    command: [install, -d, -o, www-data, /var/www/html/live]

  web:
    command: [nginx, -g, "daemon off;"]
    needs: [prepare]
    essential: true
    ready: {tcp: "127.0.0.1:80"}
    health: {http: "http://127.0.0.1/", interval: 30s}
    stop: {signal: QUIT} # nginx finishes its open requests on QUIT

  worker:
    user: www-data
    workdir: /var/www/html/live
    needs: [prepare]
    command: |
      while :; do
        echo "$(id -un) was here at $(date -u +%T)" >.next && mv .next index.html
        sleep 1
      done
