# dreamd with a Postgres server of its own. docs/running.md has the steps and the variables.
name: dreamd

services:
  dreamd:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        USER_ID: ${USER_ID:-1000}
    # Writers and files already read are recorded by host name, which would otherwise change with each container.
    hostname: dreamd
    environment:
      DREAMD_DATABASE__URL: postgresql://dreamd@db/dreamd
      DREAMD_DATABASE__PASSWORD_FILE: /run/secrets/database-password
      DREAMD_SOURCE: '[{path = "/transcripts"}]'
      DREAMD_TIMEZONE: ${DREAMD_TIMEZONE:-}
      DREAMD_LOG__FORMAT: json
    secrets: [database-password]
    volumes:
      - data:/data
      - type: bind
        source: ${TRANSCRIPTS:-~/.claude/projects}
        target: /transcripts
        read_only: true
        bind:
          create_host_path: false
    depends_on:
      db:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  db:
    image: docker.io/pgvector/pgvector:pg17
    # An error's statement and detail can quote what people said.
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: dreamd
      POSTGRES_DB: dreamd
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the temporary server of the first start answers on the socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, dreamd]
      interval: 5s
      start_period: 60s
    restart: unless-stopped
    shm_size: 256mb

secrets:
  database-password:
    file: ${PASSWORD_FILE:-~/.config/dreamd/database-password}

volumes:
  data:
  postgres:
