#!/usr/bin/env bash
# Runs PostgreSQL, Redis and some workers on loopback, until it is interrupted. It needs Debian's `postgresql` and
# `redis-server`. Then, in another shell: source PROJECT/cluster.env
#
#     scripts/local-cluster.sh PROJECT [WORKERS]
set -euo pipefail
project="$(realpath "${1:?Give the folder of a project}")" workers="${2:-2}"
source "$project/env.sh"
postgres="$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)"
if [ ! -x "$postgres/initdb" ] || ! command -v redis-server >/dev/null; then
    echo "Error: install the postgresql and redis-server packages first." >&2
    exit 1
fi

umask 077
state="$(mktemp -d)"
stop() {
    rm -f "$project/cluster.env"
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf "$state"
}
trap stop EXIT
trap exit INT TERM
free_port() { python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }
password="$(python -c 'import secrets; print(secrets.token_hex())')"
cd "$state"

echo "$password" >password
owner=()
if [ "$(id -u)" = 0 ]; then  # PostgreSQL refuses to run as root
    chown -R postgres "$state"
    owner=(setpriv --reuid postgres --regid postgres --clear-groups)
fi
port="$(free_port)"
"${owner[@]}" "$postgres/initdb" -D data -U dagster --auth scram-sha-256 --pwfile password --no-sync >/dev/null
"${owner[@]}" "$postgres/postgres" -D data -h 127.0.0.1 -p "$port" -k "" 2>postgres.log &
for _ in $(seq 100); do "$postgres/pg_isready" -q -h 127.0.0.1 -p "$port" && break || sleep 0.2; done
export BOOTCOMP_POSTGRES="postgresql+psycopg2://dagster:$password@127.0.0.1:$port/postgres"

port="$(free_port)"
printf 'bind 127.0.0.1\nport %s\nrequirepass %s\nsave ""\nloglevel warning\n' "$port" "$password" >redis.conf
redis-server redis.conf >redis.log &
export BOOTCOMP_BROKER="redis://:$password@127.0.0.1:$port/0"

cd "$project"
umask 022
bootcomp taus >/dev/null  # makes Dagster's tables, which the workers would otherwise race to do
for _ in $(seq "$workers"); do bootcomp worker & done
(
    umask 077
    printf 'export BOOTCOMP_POSTGRES=%q BOOTCOMP_BROKER=%q\nsource %q\n' \
        "$BOOTCOMP_POSTGRES" "$BOOTCOMP_BROKER" "$project/env.sh" >"$state/cluster.env"
    mv "$state/cluster.env" cluster.env
)
echo "Ready. In another shell: source $project/cluster.env"
wait
