#!/usr/bin/env bash
# Starts PostgreSQL and Temporal on this machine, for a try-out, and stops both on Ctrl-C. Their data stays in FOLDER.
#
#     examples/cluster/servers.sh [FOLDER]
set -euo pipefail
folder=${1:-${XDG_DATA_HOME:-$HOME/.local/share}/sprag/try-out}
postgres_port=${POSTGRES_PORT:-54329}
temporal_port=${TEMPORAL_PORT:-7233}

fail() {
  echo "error: $*" >&2
  exit 1
}

hash initdb postgres pg_isready temporal 2>/dev/null ||
  fail "PostgreSQL's programs and Temporal's CLI must be on the PATH; conda-forge has postgresql and temporalio-cli"
[[ $(id -u) != 0 ]] || fail "PostgreSQL does not run as root; run this as another user"

umask 077
mkdir -p "$folder"
cd "$folder"
# A task's commands can reach this machine's ports, so even here the database needs a password.
if [[ ! -d postgres ]]; then
  od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >password
  initdb --pgdata=postgres --username=sprag --auth=scram-sha-256 --pwfile=password >initdb.log
fi

trap 'kill -INT "$postgres" 2>/dev/null || true; kill "$temporal" 2>/dev/null || true; wait' EXIT
postgres -D postgres -h 127.0.0.1 -p "$postgres_port" -k '' >postgres.log 2>&1 &
postgres=$!
temporal server start-dev --headless --ip 127.0.0.1 --port "$temporal_port" --db-filename temporal.db >temporal.log 2>&1 &
temporal=$!
until pg_isready --quiet --host 127.0.0.1 --port "$postgres_port" &&
  temporal operator namespace describe --namespace default --address "127.0.0.1:$temporal_port" >/dev/null 2>&1; do
  kill -0 "$postgres" 2>/dev/null || fail "PostgreSQL has stopped; see $PWD/postgres.log"
  kill -0 "$temporal" 2>/dev/null || fail "Temporal has stopped; see $PWD/temporal.log"
  sleep 0.2
done

cat <<EOF
Both servers run. In each terminal that is to use them:

export SPRAG_POSTGRES_URL=postgres://sprag:$(cat password)@127.0.0.1:$postgres_port/postgres TEMPORAL_ADDRESS=127.0.0.1:$temporal_port
EOF
wait
