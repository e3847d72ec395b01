name: memorix

services:
  mongodb:
    image: mongo:8.0
    # The log of slow operations would quote records.
    command: [--replSet, rs0, --bind_ip_all, --quiet, --slowOpSampleRate, "0"]
    environment:
      # Without it, MongoDB 8 crashes or refuses to start on Linux 6.19 to 7.0.13.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    restart: unless-stopped
    stop_grace_period: 1m
    networks: [storage]
    volumes:
      - data:/data/db
    ulimits:
      nofile: 64000
    healthcheck:
      # Initiates the replica set the first time, and passes once the node is primary.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({_id: "rs0", members: [{_id: 0, host: "mongodb:27017"}]});
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 10s
      timeout: 10s
      start_period: 1m

  memorix:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      mongodb:
        condition: service_healthy
    networks: [default, storage]
    ports:
      - "${MEMORIX_PUBLISH:-127.0.0.1:8080}:8080"
    environment:
      MEMORIX_ADMIN_KEY: "${MEMORIX_ADMIN_KEY:?set it to a long random secret}"
      MEMORIX_MONGO_URL: mongodb://mongodb:27017/?replicaSet=rs0
      MEMORIX_WORKERS: "${MEMORIX_WORKERS:-2}"
      MEMORIX_DEMO: "${MEMORIX_DEMO:-false}"
      MEMORIX_ROOT_PATH: "${MEMORIX_ROOT_PATH:-}"
      MEMORIX_MCP_ORIGINS: "${MEMORIX_MCP_ORIGINS:-}"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/ready')"]
      interval: 10s
      timeout: 16s
      start_period: 1m

  scheduler:
    build: .
    command: [memorix, scheduler]
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      memorix:
        condition: service_healthy
    # Add a line such as `MEMORIX_SECRET_TOKEN:` for each secret, to pass it on from your shell.
    environment:
      MEMORIX_URL: http://memorix:8080
      MEMORIX_KEY: "${MEMORIX_SCHEDULER_KEY:-${MEMORIX_ADMIN_KEY}}"
      MEMORIX_ORG: "${MEMORIX_ORG:-}"
      MEMORIX_AGENTS: "${MEMORIX_AGENTS:-kev}"
      MEMORIX_ALLOW: "${MEMORIX_ALLOW:-}"
    healthcheck:
      # In place of the image's check, which asks a server in the same container.
      test: [CMD, "true"]

networks:
  # MongoDB has no credentials here: it publishes no port, and only the service joins its network.
  storage:
    internal: true

volumes:
  data:
