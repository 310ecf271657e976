# export HALFPAST_ADMIN_TOKEN=$(openssl rand -hex 32)
# docker compose up --build
name: halfpast

services:
  halfpast:
    build: .
    environment:
      HALFPAST_LISTEN: 0.0.0.0:1230
      HALFPAST_DATABASE_URL: postgres://halfpast@postgres:5432/halfpast?sslmode=disable
      HALFPAST_ADMIN_TOKEN: ${HALFPAST_ADMIN_TOKEN:?set it to a long random secret, such as the output of openssl rand -hex 32}
      # Outside the URL, a password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:-halfpast}
    ports:
      # This is plain HTTP: add TLS before publishing it beyond this machine.
      - 127.0.0.1:1230:1230
    networks: [default, database]
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, halfpast, health]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s
    read_only: true
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:18
    command: postgres -c shared_buffers=256MB -c max_wal_size=4GB -c wal_buffers=16MB -c autovacuum_naptime=10s
    environment:
      POSTGRES_USER: halfpast
      # No port is published, and only Halfpast shares the network.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-halfpast}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql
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

networks:
  database:
    internal: true

volumes:
  postgres:
