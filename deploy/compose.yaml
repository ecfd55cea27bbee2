# One server on PostgreSQL, for a TLS proxy on this machine. See docs/deployment.md.
name: checkpost

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Containerfile
    environment:
      CHECKPOST_PUBLIC_URL: ${CHECKPOST_PUBLIC_URL:?give the https address of the proxy}
      CHECKPOST_DATABASE_URL: postgres://checkpost:${POSTGRES_PASSWORD:?give one of letters and digits}@data/checkpost
      CHECKPOST_KEY_DATABASE_URL: postgres://checkpost:${POSTGRES_PASSWORD}@keys/checkpost_keys
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["server:/data"]
    depends_on:
      data: { condition: service_healthy }
      keys: { condition: service_healthy }
    stop_grace_period: 30s
    restart: unless-stopped

  data: &postgres
    image: postgres:17
    environment:
      POSTGRES_USER: checkpost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, checkpost]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # A cluster of its own, so that no copy of the data's volume or of its log holds a key.
  keys:
    <<: *postgres
    environment:
      POSTGRES_USER: checkpost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_DB: checkpost_keys
    volumes: ["keys:/var/lib/postgresql/data"]

volumes:
  server:
  data:
  keys:
