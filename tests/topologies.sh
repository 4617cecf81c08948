# shellcheck shell=bash
# Servers in the arrangements of docs/deployment.md, which single tests start and break. On top of
# servers.sh:
#
#   start_standby                 a synchronous standby of POSTGRES_URL; sets STANDBY_URL
#   start_pgbouncer USER...       in transaction mode, before POSTGRES_URL; sets PGBOUNCER_URL
#   start_galera                  three nodes; sets GALERA_URLS
#   start_mysql_dialect OPTION... MySQL if MYSQL_DIR is set, or else MariaDB; sets DIALECT_URL
#   make_certificates             sets CERTIFICATES, a folder with ca.pem, other-ca.pem, server.pem and server.key
#   signal_server SIGNAL INDEX    signals a server and its children; the first one started is 0

# shellcheck source=tests/servers.sh
source "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

is_true() { [[ $(psql --no-psqlrc --tuples-only --no-align "$1" --command="$2") == t ]]; }

start_standby() {
    local folder port
    new_server standby || return
    initialize pg_basebackup --dbname="$POSTGRES_URL" --pgdata=data --write-recovery-conf --no-sync \
        --checkpoint=fast || return
    give_to_owner "$folder" && launch_postgres || return
    psql --no-psqlrc --quiet "$POSTGRES_URL" --command="ALTER SYSTEM SET synchronous_standby_names = '*'" \
        --command='SELECT pg_reload_conf()' >/dev/null || return
    await_server is_true "$POSTGRES_URL" "SELECT sync_state = 'sync' FROM pg_stat_replication" || return
    export STANDBY_URL="postgres://postgres@127.0.0.1:$port/postgres"
}

# Two server connections, so that every client meets sessions that others have used.
start_pgbouncer() {
    local folder port server=${POSTGRES_URL##*:}
    new_server pgbouncer || return
    printf '"%s" ""\n' "$@" >"$folder/users"
    cat >"$folder/pgbouncer.ini" <<END
[databases]
postgres = host=127.0.0.1 port=${server%/*}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 2
END
    give_to_owner "$folder" || return
    launch KILL "${as_owner[@]}" pgbouncer pgbouncer.ini
    await_server accepts_connections "$port" || return
    export PGBOUNCER_URL="postgres://postgres@127.0.0.1:$port/postgres"
}

# The nodes serve dirty reads by default, which hotrow must not accept. They run as the folders' owner,
# since rsync, which brings each new node its data, would not write as root.
start_galera() {
    local folder port group options peers='' urls=() mysql_user
    for _ in 1 2 3; do
        new_server galera && mkdir "$folder/data" || return
        [[ $peers ]] || initialize_mariadb || return
        give_to_owner "$folder" && mysql_user=$(stat --format=%U "$folder") || return
        group=127.0.0.1:$(free_port)
        options="gmcast.listen_addr=tcp://$group;ist.recv_addr=127.0.0.1:$(free_port);gcache.size=32M"
        options+=';evs.suspect_timeout=PT2S;evs.keepalive_period=PT0.5S'
        launch_mysql_engine mariadbd --log-slave-updates --wsrep-on --wsrep-dirty-reads \
            --wsrep-provider=/usr/lib/galera/libgalera_smm.so --wsrep-provider-options="$options" \
            --wsrep-cluster-address="gcomm://$peers" --wsrep-node-address="$group" \
            --wsrep-sst-receive-address="127.0.0.1:$(free_port)" || return
        await_server grep -q 'Synchronized with group' "$folder/log" || return
        peers+=${peers:+,}$group
        urls+=("mysql://root@127.0.0.1:$port/hotrow")
    done
    export GALERA_URLS=${urls[*]}
}

start_mysql_dialect() {
    if [[ ${MYSQL_DIR:-} ]]; then
        start_mysql "$MYSQL_DIR" "$@" && export DIALECT_URL=$MYSQL_URL
    else
        start_mariadb "$@" && export DIALECT_URL=$MARIADB_URL
    fi
}

# The server's certificate is for the name localhost, and not for the address 127.0.0.1.
make_certificates() {
    local folder port name new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
    new_server certificates || return
    for name in ca other-ca; do
        initialize "${new[@]}" -subj "/CN=$name" -keyout "$name.key" -out "$name.pem" || return
    done
    initialize "${new[@]}" -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE || return
    give_to_owner "$folder" && export CERTIFICATES=$folder
}

signal_server() {
    local process=${server_stops[$2]#*:} children
    read -ra children <"/proc/$process/task/$process/children" || true
    kill -s "$1" "$process" || return
    # A child may have ended meanwhile.
    kill -s "$1" "${children[@]}" || true
    if [[ $1 == KILL ]]; then wait "$process" || true; fi
} 2>/dev/null

# A stopped server would never see the signal that ends it.
wake_and_stop_servers() {
    local index
    for index in "${!server_stops[@]}"; do signal_server CONT "$index" || true; done
    stop_servers
}

trap wake_and_stop_servers EXIT
