# The whole system, on the simulator. docker-compose.hardware.yml switches it to a real track; see docs/compose.md.
name: neuroslot

x-container: &container
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

# These wait for each other and reconnect by themselves, so they start in any order.
x-neuroslot: &neuroslot
  <<: *container
  image: neuroslot:local
  pull_policy: never
  init: true
  depends_on: *after-secrets
  volumes: ["data:/data"]
  env_file: [{path: .env, required: false}]
  environment:
    NEUROSLOT_DATA: /data
    NEUROSLOT_HOST: 0.0.0.0
    NEUROSLOT_REDIS_URL: redis://redis:6379
    NEUROSLOT_REGISTRY_URL: http://registry:8000
    NEUROSLOT_VISION_ADDRESS: vision:50051
    NEUROSLOT_CONTROLLER_ADDRESS: controller:50052

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 90s

x-fetch: &fetch "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=4)"

services:
  # Builds the image, generates the secrets that are missing, and exits.
  secrets:
    <<: *neuroslot
    build: {context: ., dockerfile: deploy/Dockerfile}
    restart: "no"
    depends_on: {}
    command: [python, /opt/deploy/make_secrets.py, /secrets/redis, /secrets/grafana]
    volumes: ["data:/data", "redis-secret:/secrets/redis", "grafana-secret:/secrets/grafana"]

  simulator:
    <<: *neuroslot
    command: [neuroslot, simulator, --port, "8090", --box-port, "8091"]
    expose: ["8090", "8091"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8090/metrics"]

  vision:
    <<: *neuroslot
    command: [neuroslot, vision, --port, "50051", --metrics-port, "9101", --camera, "http://simulator:8090/camera.mjpg"]
    expose: ["50051", "9101"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9101/metrics"]

  controller:
    <<: *neuroslot
    command:
      [neuroslot, controller, --port, "50052", --metrics-port, "9102", --box, "pololu-serial:socket://simulator:8091"]
    expose: ["50052", "9102"]
    depends_on:
      <<: *after-secrets
      simulator: {condition: service_healthy, required: false} # it does not start without its box
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9102/metrics"]

  learner:
    <<: *neuroslot
    command: [neuroslot, learner, --metrics-port, "9103"]
    expose: ["9103"]
    cpu_shares: 64 # on a busy machine, vision and the controller come first
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9103/metrics"]

  registry:
    <<: *neuroslot
    command: [neuroslot, registry, --port, "8000", --start]
    expose: ["8000"]
    ports: ["${PAGES_ADDRESS:-127.0.0.1}:${PAGES_PORT:-8000}:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:8000/health"]

  redis:
    <<: *container
    image: redis:8.2.9-alpine
    user: redis
    depends_on: *after-secrets
    entrypoint: [sh, /start/mend.sh, /data]
    command: >-
      redis-server /secrets/secret.conf --bind 0.0.0.0 --port 6379 --dir /data --save ""
      --appendonly yes --appendfsync always --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    expose: ["6379"]
    volumes: ["redis:/data", "redis-secret:/secrets:ro", "./deploy/redis:/start:ro"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$(cat /secrets/password)" redis-cli -p 6379 ping | grep -q PONG']

  prometheus:
    <<: *container
    image: prom/prometheus:v3.13.3
    user: nobody
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.listen-address=0.0.0.0:9090
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --storage.tsdb.retention.size=2GB
    expose: ["9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *container
    image: grafana/grafana:12.4.16
    user: "472"
    depends_on: *after-secrets
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1}:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
      - grafana-secret:/secrets:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/racing.json
      GF_DASHBOARDS_MIN_REFRESH_INTERVAL: 1s
      # A hall may have no internet, so Grafana must not wait for it.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  data:
  redis:
  prometheus:
  grafana:
  redis-secret:
  grafana-secret:
