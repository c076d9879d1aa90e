# scripts/compose-env                          once: writes .env, with a new access token
# docker compose up                            one proxy on SQLite in ./traces, at 127.0.0.1:8787
# docker compose --profile team up balancer    replicas on PostgreSQL, at 127.0.0.1:8788
name: shimtap

x-environment: &environment
  SHIMTAP_ACCESS_TOKEN: ${SHIMTAP_ACCESS_TOKEN:?run scripts/compose-env, or set it in .env}
  # The names that other containers use, then any of your own.
  SHIMTAP_ALLOWED_HOSTS: shimtap,balancer,replica,host.docker.internal,${SHIMTAP_ALLOWED_HOSTS:-}
  SHIMTAP_UPSTREAM: ${SHIMTAP_UPSTREAM:-}
  SHIMTAP_UPSTREAM_DIALECT: ${SHIMTAP_UPSTREAM_DIALECT:-}
  SHIMTAP_UPSTREAM_KEY: ${SHIMTAP_UPSTREAM_KEY:-}
  SHIMTAP_MODEL: ${SHIMTAP_MODEL:-}

x-proxy: &proxy
  build: .
  env_file: [{ path: .env, required: false }] # any other SHIMTAP_ or OTEL_ variable
  extra_hosts: ["host.docker.internal:host-gateway"]
  restart: unless-stopped
  stop_grace_period: 50s # 30 to drain, and the recorder's last attempt
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  shimtap:
    <<: *proxy
    hostname: shimtap # a new container then knows at once that the old one's open calls were interrupted
    user: ${TRACES_OWNER:-1000:1000}
    environment: *environment
    volumes: ["./traces:/traces"]
    ports: ["127.0.0.1:8787:8787"]

  replica:
    <<: *proxy
    profiles: [team]
    deploy:
      replicas: ${REPLICAS:-3}
    environment:
      <<: *environment
      SHIMTAP_DB: postgresql://shimtap@postgres/shimtap
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
      FORWARDED_ALLOW_IPS: "*" # replicas publish no port; the balancer says who the client is
    depends_on:
      postgres: { condition: service_healthy }

  balancer:
    image: nginx:1.28-alpine
    profiles: [team]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["${TEAM_ADDRESS:-127.0.0.1}:8788:8787"]
    depends_on:
      replica: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 50s

  postgres:
    image: postgres:15-bookworm
    profiles: [team]
    environment:
      POSTGRES_USER: shimtap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=shimtap]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
