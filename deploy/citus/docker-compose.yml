# Halfpast on a Citus coordinator and two workers. docs/citus.md has the rest.
#
# export HALFPAST_ADMIN_TOKEN=$(openssl rand -hex 32)
# docker compose -f deploy/citus/docker-compose.yml up --build
name: halfpast-citus

x-server: &server
  image: citusdata/citus:13.2.0
  command: >-
    postgres -c wal_level=logical -c citus.recover_2pc_interval=2s -c citus.enable_statistics_collection=off
    -c shared_buffers=256MB -c max_wal_size=4GB -c wal_buffers=16MB -c autovacuum_naptime=10s
  environment:
    POSTGRES_USER: halfpast
    # No port is published, and only Halfpast shares the network.
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-halfpast}
    # The servers sign in to each other with this.
    PGPASSWORD: ${POSTGRES_PASSWORD:-halfpast}
    POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
  networks: [database]
  healthcheck:
    # Over TCP, because the image's first start runs a temporary server on the socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=halfpast]
    interval: 2s
    timeout: 5s
    retries: 15
    start_period: 30s
  shm_size: 256mb
  stop_grace_period: 1m
  restart: unless-stopped

services:
  halfpast:
    build: ../..
    environment:
      HALFPAST_LISTEN: 0.0.0.0:1230
      HALFPAST_DATABASE_URL: postgres://halfpast@coordinator:5432/halfpast?sslmode=disable
      HALFPAST_ADMIN_TOKEN: ${HALFPAST_ADMIN_TOKEN:?set it to a long random secret, such as the output of openssl rand -hex 32}
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:-halfpast}
    ports:
      # This is plain HTTP: add TLS before publishing it beyond this machine.
      - 127.0.0.1:1230:1230
    networks: [default, database]
    depends_on:
      join:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, halfpast, health]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s
    read_only: true
    stop_grace_period: 30s
    restart: unless-stopped

  # Tells the coordinator of its workers, and exits. To run it again changes nothing.
  join:
    image: citusdata/citus:13.2.0
    command:
      - psql
      - postgres://halfpast@coordinator/halfpast
      - --set=ON_ERROR_STOP=1
      - --command=SELECT citus_set_coordinator_host('coordinator', 5432)
      - --command=SELECT citus_add_node('worker1', 5432)
      - --command=SELECT citus_add_node('worker2', 5432)
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:-halfpast}
    networks: [database]
    depends_on:
      coordinator:
        condition: service_healthy
      worker1:
        condition: service_healthy
      worker2:
        condition: service_healthy
    healthcheck:
      disable: true

  coordinator:
    <<: *server
    volumes:
      - coordinator:/var/lib/postgresql/data

  worker1:
    <<: *server
    volumes:
      - worker1:/var/lib/postgresql/data

  worker2:
    <<: *server
    volumes:
      - worker2:/var/lib/postgresql/data

networks:
  database:
    internal: true

volumes:
  coordinator:
  worker1:
  worker2:
