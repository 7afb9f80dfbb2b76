# newsmill on one machine. docs/guides/containers.md is the guide.
# Inputs and settings go in site/. Secrets and the variables below go in .env.
name: newsmill

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than the 60 seconds after which `serve` kills a late worker itself, and says so.
  stop_grace_period: 90s
  # This driver rotates its files.
  logging: { driver: local }

x-newsmill: &newsmill
  <<: *confined
  build: .
  init: true
  env_file: .env
  networks: [default, private]
  volumes:
    - data:/data
    - type: bind
      source: ./site
      target: /site
      read_only: true
      bind: { create_host_path: false }
  depends_on:
    first-run: { condition: service_completed_successfully }

# The schedule keeps this file for as long as its last turn has failed.
x-last-turn: &last-turn
  test: [CMD, test, "!", -e, /tmp/newsmill-failed]

services:
  # The others need a release. Once there is one, this does nothing.
  first-run:
    <<: *newsmill
    command: newsmill-schedule first
    restart: "no"
    depends_on:
      valkey: { condition: service_healthy, required: false }
      opensearch: { condition: service_healthy, required: false }

  server:
    <<: *newsmill
    command: newsmill serve --host 0.0.0.0 ${SERVE_FLAGS:-}
    environment:
      NEWSMILL_API_TOKEN: ${NEWSMILL_API_TOKEN:?put it in .env, with a value from openssl rand -hex 24}
    ports: ["127.0.0.1:${SERVER_PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          server = HTTPConnection("127.0.0.1", 8000)
          server.request("GET", "/health")
          raise SystemExit(server.getresponse().status != 200)
      start_period: 5m

  nightly:
    <<: *newsmill
    command: newsmill-schedule nightly --at ${NIGHTLY_AT:-03:00} --zone ${NIGHTLY_ZONE:-UTC}
    healthcheck: *last-turn

  refresh:
    <<: *newsmill
    command: newsmill-schedule refresh --pause ${REFRESH_MINUTES:-5}
    healthcheck: *last-turn

  stream:
    <<: *newsmill
    profiles: [kafka]
    command: newsmill stream --kafka kafka:9092
    depends_on:
      first-run: { condition: service_completed_successfully }
      kafka: { condition: service_healthy }

  valkey:
    <<: *confined
    profiles: [valkey]
    image: valkey/valkey:9.1
    user: valkey
    # The shell demands the password. Compose would demand it even where this profile is off.
    command: [sh, -c, 'exec valkey-server --requirepass "$${REDISCLI_AUTH:?put NEWSMILL_VALKEY_PASSWORD in .env}"']
    environment:
      REDISCLI_AUTH: ${NEWSMILL_VALKEY_PASSWORD:-}
    ports: ["127.0.0.1:${VALKEY_PORT:-6379}:6379"]
    volumes: ["valkey:/data"]
    healthcheck:
      test: [CMD, sh, -c, valkey-cli ping | grep -q PONG]
      start_period: 1m

  # Kafka and OpenSearch ask for no password, so they publish no port and stay on the private network.
  kafka:
    <<: *confined
    profiles: [kafka]
    image: apache/kafka:4.1.2
    user: appuser
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      # newsmill creates its topics, each with its own retention.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    networks: [private]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      start_period: 2m

  opensearch:
    <<: *confined
    profiles: [opensearch]
    image: opensearchproject/opensearch:3.5.0
    user: "1000"
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
    networks: [private]
    volumes: ["opensearch:/usr/share/opensearch/data"]
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
      start_period: 3m

networks:
  private: { internal: true }

volumes:
  data:
  valkey:
  kafka:
  opensearch:
