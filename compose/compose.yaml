# A scheduler and its workers on one engine. docs/runners.md explains the variables.
#
#   orca certs compose/certs
#   docker compose -f compose/compose.yaml up --build --detach

services:
  scheduler:
    image: ${ORCA_RUNNER_IMAGE:-orca-runner}
    build:
      context: ..
      dockerfile: images/runner.Dockerfile
      network: ${ORCA_BUILD_NETWORK:-default}
      args:
        BASE: ${ORCA_RUNNER_BASE:-python:3.13-slim-bookworm}
        CA_BUNDLE: ${ORCA_RUNNER_CA:-}
    command: scheduler tls://0.0.0.0:8786 --cert scheduler.pem
    secrets: [scheduler.pem]
    ports: ["${ORCA_SCHEDULER_PORT:-127.0.0.1:8786}:8786"]
    init: true
    restart: unless-stopped

  worker:
    image: ${ORCA_RUNNER_IMAGE:-orca-runner}
    pull_policy: never
    depends_on: [scheduler]
    command: worker tls://scheduler:8786 --cert worker.pem ${ORCA_WORKER_FLAGS:-}
    secrets: [worker.pem]
    environment:
      - ORCA_HOME=${ORCA_RUNNER_HOME:-/var/lib/orca}
      - ORCA_UID
      - ANTHROPIC_API_KEY
      - OPENAI_API_KEY
      - GEMINI_API_KEY
      - ORCA_GATEWAY_URL
      - ORCA_GATEWAY_KEY
    volumes:
      # Sandboxes are the worker's siblings. They never get this socket.
      - ${ORCA_ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      # The engine looks up a sandbox's mounts on its own host, so the path is the same on both sides.
      - ${ORCA_RUNNER_HOME:-/var/lib/orca}:${ORCA_RUNNER_HOME:-/var/lib/orca}
    init: true
    restart: unless-stopped
    stop_grace_period: 45s

secrets:
  scheduler.pem:
    file: ${ORCA_CERTS:-./certs}/scheduler.pem
  worker.pem:
    file: ${ORCA_CERTS:-./certs}/worker.pem
