# shellcheck shell=bash
# Throwaway database servers for the tests and the benchmark. Source this file, then:
#
#   require PACKAGE:PROGRAM...    installs the Debian packages whose programs (or files) are missing
#   free_port                     prints a loopback port that nothing listens on
#   start_postgres [OPTION...]    sets POSTGRES_URL
#   start_mariadb [OPTION...]     sets MARIADB_URL
#   start_mysql DIR [OPTION...]   sets MYSQL_URL; DIR holds bin/mysqld
#   start_redis [OPTION...]       sets REDIS_URL
#   stop_servers                  stops them all and removes their data; also the EXIT trap
#
# Options go to the server after the defaults, so they win. Every server commits durably, listens
# on loopback only, and lets its superuser in without a password. Data goes under TMPDIR.
# Call the start functions in the sourcing shell: a subshell would lose the process ids.

server_stops=() # SIGNAL:PID
server_folders=()

# Debian keeps server programs off an ordinary user's PATH.
extend_path() {
    local folder
    for folder in $(printf '%s\n' /usr/lib/postgresql/*/bin | sort -rV) /usr/sbin; do
        if [[ -d $folder && :$PATH: != *:$folder:* ]]; then PATH+=:$folder; fi
    done
}

require() {
    local pair missing=() as_root=()
    for pair in "$@"; do
        [[ ${pair#*:} == /* && -e ${pair#*:} ]] || command -v "${pair#*:}" >/dev/null || missing+=("${pair%%:*}")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-env}" >/dev/null; then
        echo "Install these first (the names are Debian's): ${missing[*]}" >&2
        return 1
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 || return
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2 || return
    extend_path
}

accepts_connections() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Stays below the ephemeral range, so that no outgoing connection can take the port meanwhile.
free_port() {
    local port
    for _ in {1..100}; do
        port=$((15000 + RANDOM % 15000))
        if ! accepts_connections "$port"; then
            echo "$port"
            return
        fi
    done
    echo "Found no free port between 15000 and 30000" >&2
    return 1
}

# Sets the caller's `folder` and `port`.
new_server() {
    folder=$(mktemp -d "${TMPDIR:-/tmp}/hotrow-$1.XXXXXX") || return
    server_folders+=("$folder")
    port=$(free_port)
}

server_failed() {
    echo "$1. Its log ends:" >&2
    tail -n 20 "$folder/log" >&2
    return 1
}

initialize() {
    (cd "$folder" && "$@") >>"$folder/log" 2>&1 || server_failed "Could not create the data in $folder"
}

# launch STOP_SIGNAL COMMAND...
launch() {
    (cd "$folder" && exec "${@:2}") </dev/null >>"$folder/log" 2>&1 &
    server_stops+=("$1:$!")
}

# Runs the command until it succeeds, for as long as the server launched last lives.
await_server() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        if ! kill -0 "$!" 2>/dev/null || ((SECONDS > deadline)); then
            server_failed "The server in $folder did not start"
            return
        fi
        sleep 0.1
    done
}

# PostgreSQL and PgBouncer refuse to run as root. setpriv, unlike su, leaves no process in between.
as_owner=()
if ((EUID == 0)); then as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups); fi

give_to_owner() { ((EUID != 0)) || chown -R nobody "$1"; }

# launch_postgres [OPTION...]
launch_postgres() {
    launch QUIT "${as_owner[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k "$folder" \
        -c max_connections=300 "$@"
    await_server pg_isready --host=127.0.0.1 --port="$port" --username=postgres
}

start_postgres() {
    local folder port
    new_server postgres && give_to_owner "$folder" || return
    initialize "${as_owner[@]}" initdb --no-sync --auth=trust --username=postgres \
        --encoding=UTF8 --locale=C --pgdata=data || return
    launch_postgres "$@" || return
    export POSTGRES_URL="postgres://postgres@127.0.0.1:$port/postgres"
}

# launch_mysql_engine PROGRAM [OPTION...]
launch_mysql_engine() {
    # An init file needs no client program, and runs before the first connection is served.
    echo 'CREATE DATABASE IF NOT EXISTS hotrow;' >"$folder/init.sql"
    launch KILL "$1" --no-defaults --user="${mysql_user:-$(id -un)}" --datadir="$folder/data" \
        --bind-address=127.0.0.1 --port="$port" --socket="$folder/socket" --init-file="$folder/init.sql" \
        --log-bin=binlog --binlog-format=ROW --sync-binlog=1 --server-id=1 \
        --innodb-flush-log-at-trx-commit=1 --max-connections=300 "${@:2}"
    await_server grep -q 'ready for connections' "$folder/log"
}

initialize_mariadb() {
    initialize mariadb-install-db --no-defaults --user="$(id -un)" --datadir="$folder/data" \
        --auth-root-authentication-method=normal --skip-test-db
}

start_mariadb() {
    local folder port
    new_server mariadb && initialize_mariadb || return
    launch_mysql_engine mariadbd "$@" || return
    export MARIADB_URL="mysql://root@127.0.0.1:$port/hotrow"
}

start_mysql() {
    local folder port program
    program=$(cd "${1:?start_mysql needs the folder that holds bin/mysqld}" && pwd)/bin/mysqld || return
    new_server mysql || return
    initialize "$program" --no-defaults --user="$(id -un)" --datadir="$folder/data" --initialize-insecure || return
    launch_mysql_engine "$program" --mysqlx=OFF "${@:2}" || return
    export MYSQL_URL="mysql://root@127.0.0.1:$port/hotrow"
}

start_redis() {
    local folder port
    new_server redis || return
    launch KILL redis-server --bind 127.0.0.1 --port "$port" --dir "$folder" \
        --appendonly yes --appendfsync always --save '' "$@"
    await_server accepts_connections "$port" || return
    export REDIS_URL="redis://127.0.0.1:$port/0"
}

# The data is thrown away, so nothing waits for a checkpoint. PostgreSQL gets SIGQUIT, on which
# it takes its backends with it.
stop_servers() {
    local stop
    for stop in ${server_stops[@]+"${server_stops[@]}"}; do
        { kill -s "${stop%:*}" "${stop#*:}" && wait "${stop#*:}"; } 2>/dev/null || true
    done
    rm -rf ${server_folders[@]+"${server_folders[@]}"}
    server_stops=()
    server_folders=()
}

extend_path
trap stop_servers EXIT
