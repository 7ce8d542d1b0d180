# Both servers and two workers on one host. This file is checked against its schema, and has not been run.
#
#     POSTGRES_PASSWORD=… ANTHROPIC_API_KEY=… docker compose --file examples/cluster/compose.yaml up
x-sprag: &sprag
  build: { context: ../.., dockerfile: examples/cluster/Dockerfile }
  image: sprag-worker
  environment:
    SPRAG_POSTGRES_URL: postgres://sprag:${POSTGRES_PASSWORD:?}@postgres/sprag?sslmode=disable
    TEMPORAL_ADDRESS: temporal:7233
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?}

x-worker: &worker
  <<: *sprag
  command: [worker, --slots=4]
  restart: unless-stopped
  # Longer than --drain-seconds.
  stop_grace_period: 330s
  depends_on:
    init: { condition: service_completed_successfully }

services:
  postgres:
    image: postgres:18
    environment: { POSTGRES_USER: sprag, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    restart: unless-stopped
  # The development server keeps nothing. That is enough here, since the workflows are made again from PostgreSQL.
  temporal:
    image: temporalio/temporal
    command: [server, start-dev, --headless, --ip=0.0.0.0]
    ports: ["127.0.0.1:7233:7233"]
    restart: unless-stopped
  init:
    <<: *sprag
    command: [cluster, init]
    restart: on-failure
    depends_on: [postgres, temporal]
  # Each worker needs a volume of its own.
  worker-1:
    <<: *worker
    volumes: ["worker-1:/home/sprag"]
  worker-2:
    <<: *worker
    volumes: ["worker-2:/home/sprag"]

volumes: { postgres: {}, worker-1: {}, worker-2: {} }
