# Real servers on loopback ports, inside a sandbox (sandbox.bash), and load for them.
# start_NAME sets $server_pid and $port. The array WRAPPER, if set, goes in front of the server.

SERVICES=$ROOT/tests/services

start_server() {
    spawn server "${WRAPPER[@]}" "$@"
    server_pid=$pid
    wait_until is_listening "$port"
}

start_nginx() {
    port=$(free_port)
    cp "$SERVICES/nginx.conf" .
    echo "listen 127.0.0.1:$port;" >listen.conf
    echo ok >index.html
    start_server nginx -p "$PWD" -c nginx.conf -e stderr
    wait_until curl -fsS "http://127.0.0.1:$port/"
}

start_node() {
    port=$(free_port)
    start_server node "$@" "$SERVICES/server.cjs" "$port"
}

start_java() {
    port=$(free_port)
    start_server java -Dsun.net.httpserver.nodelay=true -XX:CompileCommand=dontinline,Server::checksum \
        -cp "$BUILD/tests/services" Server "$port"
}

start_go() {
    port=$(free_port)
    start_server "$BUILD/tests/services/server" "$port"
}

start_python() {
    port=$(free_port)
    start_server "${PYTHON:-/usr/bin/python3}" "$SERVICES/server.py" "$port"
}

# has_newer NAME: whether packages/newer has installed it.
has_newer() {
    [[ -d $BUILD/newer-$1/bin ]]
}

start_mongodb() {
    port=$(free_port)
    mkdir data
    start_server "$BUILD/newer-mongodb/bin/mongod" --dbpath data --bind_ip 127.0.0.1 --port "$port" \
        --nounixsocket --wiredTigerCacheSizeGB 0.25 --setParameter diagnosticDataCollectionEnabled=false
}

start_postgres() {
    local as=() programs=(/usr/lib/postgresql/*/bin)
    PATH=${programs[-1]}:$PATH
    port=$(free_port)
    export PGHOST=127.0.0.1 PGPORT=$port PGUSER=test PGDATABASE=postgres
    mkdir data
    if ((EUID == 0)); then # which PostgreSQL refuses to be
        become "$ALICE"
        chown "$ALICE" data
    fi
    "${as[@]}" initdb --no-sync --auth trust --locale C -U test data >initdb.log
    # Without System V shared memory of any size, little is left if the server is killed.
    start_server "${as[@]}" postgres -D data -p "$port" -h 127.0.0.1 -k '' -c fsync=off \
        -c dynamic_shared_memory_type=mmap "$@"
    wait_until pg_isready
    pgbench --initialize --quiet 2>pgbench.log
}

# stop_server lets it clean up first, and removes what a JIT compiler left in /tmp.
stop_server() {
    [[ ${server_pid-} ]] || return 0
    send_signal INT "$server_pid" 2>/dev/null || true
    finish "$server_pid" 5 2>/dev/null || stop "$server_pid"
    rm -f "/tmp/perf-$server_pid.map"
    server_pid=
}

# start_load COMMAND... repeats COMMAND until stop_load, which fails if any run of it did.
start_load() {
    touch keep-going
    # shellcheck disable=SC2016 # the inner shell expands it
    spawn load timeout 3600 sh -c 'while [ -e keep-going ]; do "$@" || exit; echo finished; done' sh "$@"
    load_pid=$pid
}

stop_load() {
    rm keep-going
    finish "$load_pid"
}

# Each request has a connection of its own: a reload may close an idle one, as HTTP allows.
start_http_load() {
    curl -fsS "http://127.0.0.1:$port/"
    spawn load wrk -t 1 -c 4 -d 1h --timeout 60s -H 'Connection: close' "http://127.0.0.1:$port/"
    load_pid=$pid
}

stop_http_load() {
    send_signal INT "$load_pid"
    finish "$load_pid"
    grep -qE '^ *[1-9][0-9]* requests in' load.log && ! grep -E 'Socket errors|Non-2xx' load.log
}
