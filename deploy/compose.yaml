# A distributed site, with Orthanc as its PACS. docs/deployment.md says how to start it.
name: boneage

x-boneage: &boneage
  build: &build { context: .., dockerfile: deploy/Dockerfile, target: cpu }
  restart: unless-stopped
  init: true
  stop_grace_period: 2m
  volumes: [data:/var/lib/boneage]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  environment: &settings
    BONEAGE_DATABASE_URL: postgresql://boneage:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/boneage
    BONEAGE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0
    BONEAGE_LOG_FORMAT: json

services:
  node:
    <<: *boneage
    command: [serve]
    environment:
      <<: *settings
      BONEAGE_HOST: 0.0.0.0
      BONEAGE_ALLOWED_CALLERS: ORTHANC
      BONEAGE_DESTINATIONS: ORTHANC@orthanc:4242
      BONEAGE_STORAGE_COMMITMENT: ORTHANC
      BONEAGE_RETENTION_DAYS: "90"
      BONEAGE_HTTP_HOST: 0.0.0.0
      BONEAGE_HTTP_PORT: "8080"
      # Only while the port is published on loopback alone, or behind a proxy with TLS.
      BONEAGE_HTTP_PROXIED: "true"
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *boneage
    command: [worker]

  gpu-worker:
    <<: *boneage
    profiles: [gpu]
    build: { <<: *build, target: cuda }
    command: [worker]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: boneage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, boneage]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}"]

  orthanc:
    image: jodogne/orthanc:1.12.4
    restart: unless-stopped
    command: [/etc/boneage/orthanc.json]
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?set it in deploy/.env}
    volumes: [./orthanc:/etc/boneage:ro, pacs:/var/lib/orthanc/db]
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]

volumes:
  data:
  database:
  pacs:
