# Throwaway servers for the tests. scripts/with-servers starts them on a machine
# that has neither their programs nor micromamba. Each gets a free port on
# loopback, which `docker compose port postgres 5432` prints.
services:
  postgres:
    image: postgres:18.6
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    shm_size: 256mb
    ports:
      - "127.0.0.1::5432"
    healthcheck:
      # Over TCP, because the image first runs a setup server on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 1s
      timeout: 5s
      retries: 60

  # PgBouncer's makers publish no image, so this is Debian's build.
  pgbouncer:
    build:
      dockerfile_inline: |
        FROM postgres:18.6
        RUN apt-get update && apt-get install --yes --no-install-recommends pgbouncer
        RUN printf '%s\n' '[databases]' 'postgres = host=postgres user=postgres' '[pgbouncer]' 'listen_addr = *' \
          'auth_type = any' 'pool_mode = transaction' 'default_pool_size = 6' 'max_client_conn = 400' \
          'ignore_startup_parameters = extra_float_digits' >/pgbouncer.ini
        USER postgres
        ENTRYPOINT ["/usr/sbin/pgbouncer", "/pgbouncer.ini"]
    depends_on:
      postgres:
        condition: service_healthy
    ports:
      - "127.0.0.1::6432"
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "6432", --username, postgres]
      interval: 1s
      timeout: 5s
      retries: 60

  mysql: &mysql
    image: mysql:8.0.33
    command: [--max-connections=400, --performance-schema=OFF]
    environment:
      MYSQL_ALLOW_EMPTY_PASSWORD: "yes"
      MYSQL_INITDB_SKIP_TZINFO: "yes"
    ports:
      - "127.0.0.1::3306"
    healthcheck:
      # Over TCP, because the image first runs a setup server on its socket.
      test: [CMD, mysqladmin, ping, --host, 127.0.0.1]
      interval: 1s
      timeout: 5s
      retries: 120

  mysql-spare: *mysql

  mariadb: &mariadb
    image: mariadb:10.6
    command: [--max-connections=400, --log-bin=binlog, --sync-binlog=1]
    environment:
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: "yes"
      MARIADB_INITDB_SKIP_TZINFO: "yes"
    ports:
      - "127.0.0.1::3306"
    healthcheck:
      test: [CMD, mariadb-admin, ping, --host, 127.0.0.1]
      interval: 1s
      timeout: 5s
      retries: 120

  mariadb-spare: *mariadb

  moto:
    image: motoserver/moto:5.1.22
    ports:
      - "127.0.0.1::5000"
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 5000))"]
      interval: 1s
      timeout: 5s
      retries: 60

  redis: &redis
    image: redis:8.8.0
    command: [redis-server, --save, "", --appendonly, "yes"]
    ports:
      - "127.0.0.1::6379"
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 1s
      timeout: 5s
      retries: 60

  redis-spare: *redis

  # Three nodes in one container. They send clients to each other by address, so
  # these ports are fixed, and the same inside and out.
  redis-cluster:
    image: redis:8.8.0
    init: true
    command:
      - sh
      - -ec
      - |
        for port in 17001 17002 17003; do
          mkdir -p $$port
          redis-server --port $$port --dir $$port --save '' --appendonly yes --protected-mode no \
            --cluster-enabled yes --cluster-announce-ip 127.0.0.1 &
          until redis-cli -p $$port ping; do sleep 0.1; done
        done
        redis-cli --cluster create 127.0.0.1:17001 127.0.0.1:17002 127.0.0.1:17003 --cluster-yes
        wait
    ports:
      - "127.0.0.1:17001-17003:17001-17003"
    healthcheck:
      test: [CMD-SHELL, "for port in 17001 17002 17003; do redis-cli -p $$port cluster info | grep -q cluster_state:ok || exit 1; done"]
      interval: 1s
      timeout: 5s
      retries: 60

  rabbitmq:
    image: rabbitmq:4.2.5
    ports:
      - "127.0.0.1::5672"
    healthcheck:
      # Not rabbitmq-diagnostics: run as root before the server, it leaves a cookie that the server cannot read.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 1s
      timeout: 5s
      retries: 120
