# PostgreSQL and two replicas of trimtab, on the ports 8746 and 8747. docs/team.md explains it.
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: trimtab
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in the file .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "trimtab"]
      interval: 2s
      retries: 30

  trimtab:
    build: .
    restart: unless-stopped
    command: ["--upstream", "${UPSTREAM:?Set it in the file .env}"]
    environment:
      TRIMTAB_STORE: postgresql://trimtab@database/trimtab
      TRIMTAB_SECRET: ${TRIMTAB_SECRET:?Set it in the file .env}
      PGPASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      database:
        condition: service_healthy
    deploy:
      replicas: 2
    ports:
      - "127.0.0.1:8746-8747:8746"
    stop_grace_period: 10m # A replica finishes its streams before it stops.

volumes:
  database:
