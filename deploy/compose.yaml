# TALKWAY_AUTH__SECRET=... docker compose --file deploy/compose.yaml up --build
name: talkway

services:
  gateway:
    build: ..
    command: ["serve", "--host", "0.0.0.0", "--workers", "2"]
    environment:
      TALKWAY_STORE: redis://redis:6379/0
      TALKWAY_ARCHIVE__URL: postgresql://talkway@postgres/talkway
      # No port of PostgreSQL is published. Set a password of your own before you publish one.
      PGPASSWORD: &password ${POSTGRES_PASSWORD:-talkway}
      TALKWAY_AUTH__SECRET: ${TALKWAY_AUTH__SECRET:?make one with openssl rand -hex 32, and keep it}
      # These pass through if they are set.
      TALKWAY_MODEL__API:
      TALKWAY_MODEL__BASE_URL:
      TALKWAY_MODEL__NAME:
      TALKWAY_MODEL__API_KEY:
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      redis:
        condition: service_healthy
      postgres:
        condition: service_healthy
    stop_grace_period: 30s # server.drain_s, and ten seconds more
    ulimits:
      nofile: 65536
    restart: unless-stopped

  redis:
    image: redis:8
    # A write is on the disk before it is acknowledged, and nothing is ever evicted.
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory
      - 1gb
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: talkway
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image opens only after its first setup.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "talkway"]
      interval: 2s
      retries: 60
    restart: unless-stopped

volumes:
  redis:
  postgres:
