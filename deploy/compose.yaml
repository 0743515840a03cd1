# The example shop behind the proxy, with Prometheus and Grafana:
#
#   docker compose -f deploy/compose.yaml up --build
#
# The passwords are examples, so every port is published on loopback only.
name: readthrough

services:
  readthrough:
    build: ..
    environment:
      READTHROUGH_MAPPING: /etc/readthrough/mapping.yaml
      READTHROUGH_LISTEN: ":6380"
      READTHROUGH_METRICS: ":9380"
      READTHROUGH_REDIS: redis://:example@redis:6379
      READTHROUGH_MYSQL: mysql://readthrough:example@mysql:3306/shop
      READTHROUGH_BINLOG: required
    volumes:
      - ../mapping.yaml:/etc/readthrough/mapping.yaml:ro
    ports: ["127.0.0.1:6380:6380", "127.0.0.1:9380:9380"]
    depends_on:
      redis: {condition: service_healthy}
      mysql: {condition: service_healthy}

  redis:
    image: redis:8
    # Without a password, protected mode would let in no client from outside the proxy's container.
    command: [redis-server, --requirepass, example]
    environment:
      REDISCLI_AUTH: example
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      retries: 30

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ROOT_PASSWORD: example
      MYSQL_DATABASE: shop
    volumes:
      - ../examples/shop.sql:/docker-entrypoint-initdb.d/1-shop.sql:ro
      - ./grants.sql:/docker-entrypoint-initdb.d/2-grants.sql:ro
    healthcheck:
      # Over TCP, which opens only after the scripts above have run.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --password=example]
      interval: 2s
      retries: 60

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/readthrough.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/readthrough.yaml:ro
      - ./grafana/readthrough.json:/etc/grafana/dashboards/readthrough.json:ro
    ports: ["127.0.0.1:3000:3000"]
