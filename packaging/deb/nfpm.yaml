# scripts/dist fills in the variables.
name: hermes-supervisor
arch: ${GOARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
maintainer: The hermes-supervisor project
license: Apache-2.0
description: |
  Keeps AI agents running, each with a Docker sandbox
  Supervises one gateway for each profile, keeps its logs, and runs its shell
  commands in a hardened container.
depends: [passwd, init-system-helpers]
recommends: [ca-certificates]
suggests: [docker.io | docker-ce]
contents:
  - {src: "${TREE}/usr", dst: /usr, type: tree, expand: true}
  - {src: "${TREE}/etc/hermes/supervisor.yaml", dst: /etc/hermes/supervisor.yaml, type: config|noreplace, expand: true}
  - {dst: /etc/hermes/supervisor.d, type: dir}
  - {src: LICENSE, dst: /usr/share/doc/hermes-supervisor/copyright}
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
  postremove: packaging/deb/postrm
