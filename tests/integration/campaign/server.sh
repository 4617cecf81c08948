#!/usr/bin/env bash
# One database server for the fault campaign: server.sh postgres|mariadb [VARIABLE=VALUE...]
#
# Prints the server's URL. Then takes `kill`, `start`, `freeze` and `thaw` on standard input, and answers
# each with a line. The server and its data go when the input ends. The variables are for the server alone.
set -euo pipefail
cd "$(dirname "$0")/../../.."
# shellcheck source=tests/servers.sh
source tests/servers.sh
environment=("${@:2}")

# Keeps the server's command line, to start it again on the same data.
eval "plain_$(declare -f launch)"
launch() {
    local word
    home=$folder launched=()
    for word in "$@"; do
        if [[ $word == postgres || $word == mariadbd ]]; then launched+=(env "${environment[@]}"); fi
        launched+=("$word")
    done
    start
}

start() {
    folder=$home
    plain_launch "${launched[@]}"
    server=$!
}

# The parent stops first, so that it forks no child that the signal would miss.
signal_all() {
    local children
    kill -s STOP "$server"
    read -ra children <"/proc/$server/task/$server/children" || true
    kill -s "$1" "${children[@]}" "$server" 2>/dev/null || true
}

# libfaketime leaves these behind.
tidy_up() { rm -f "/dev/shm/faketime_shm_$server" "/dev/shm/sem.faketime_sem_$server"; }

server=''
trap 'if ((${#server_stops[@]})); then signal_all CONT 2>/dev/null || true; fi; stop_servers; tidy_up' EXIT

# Few connections are soon exhausted, and short logs are soon replayed.
if [[ $1 == postgres ]]; then
    start_postgres -c max_connections=80 -c max_wal_size=64MB -c min_wal_size=32MB
    echo "$POSTGRES_URL"
else
    start_mariadb --max-connections=80 --max-binlog-size=16M --innodb-log-file-size=32M --innodb-buffer-pool-size=512M
    echo "$MARIADB_URL"
fi

while read -r verb; do
    case $verb in
    kill)
        signal_all KILL
        wait "$server" 2>/dev/null || true
        server_stops=()
        tidy_up
        ;;
    # PostgreSQL gives up while a killed backend still holds its memory, so this may be asked again.
    start) kill -0 "$server" 2>/dev/null || { server_stops=() && start; } ;;
    freeze) signal_all STOP ;;
    thaw) signal_all CONT ;;
    esac
    echo "$verb"
done
