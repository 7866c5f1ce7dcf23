# The demo: an agent calls an MCP server through Envoy, which asks two replicas of mcplimit about every call.
#
#   docker compose up --build --detach
#   docker compose logs --follow agent
#
# Callers name themselves in a header, so every port is published on loopback only.
name: mcplimit-demo

x-binary: &binary
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *binary
  command: [serve, --policy, /etc/mcplimit/policy.yaml, --listen, "0.0.0.0:9002", --admin, "0.0.0.0:9003", --store, "redis://valkey:6379"]
  environment: [MCPLIMIT_ADMIN_TOKEN] # if you set it, it is the console's password
  expose: [9002, 9003]
  volumes: ["./cmd/internal/demo:/etc/mcplimit:ro"] # the directory, since a mounted file misses an editor's changes
  stop_grace_period: 80s # beyond --drain
  depends_on:
    valkey: {condition: service_healthy}

services:
  envoy:
    image: envoyproxy/envoy:v1.40.2
    command: [envoy, --config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --disable-hot-restart]
    volumes: ["./compose/envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [mcplimit-1, mcplimit-2, server]

  mcplimit-1:
    <<: *replica
    ports: ["127.0.0.1:9003:9003"]

  mcplimit-2:
    <<: *replica
    ports: ["127.0.0.1:9004:9003"]

  valkey:
    image: valkey/valkey:9
    # An evicted key would be a fresh allowance.
    command: [valkey-server, --bind, 0.0.0.0, --port, "6379", --protected-mode, "no", --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    expose: [6379]
    volumes: ["valkey:/data"]
    healthcheck: {test: [CMD, valkey-cli, ping], interval: 1s, retries: 30}

  server:
    <<: *binary
    command: [demo, server, --listen, "0.0.0.0:3000"]
    expose: [3000]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus, "--web.listen-address=0.0.0.0:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  agent:
    <<: *binary
    command: [demo, agent, "http://envoy:8080/mcp", --wait, 1m]
    depends_on: [envoy]

volumes:
  valkey:
  prometheus:
