# Daemons, hubs and ClickHouse shards for a sandbox, all on loopback. A daemon is known by a name,
# which is also its LIVEGRIND_HOME under $WORK.
# shellcheck disable=SC2034,SC2154 # the variables are shared with the scripts that load this file

# at NAME COMMAND... runs a command against that daemon.
at() {
    LIVEGRIND_HOME=$WORK/$1 "${@:2}"
}

# start_daemon NAME [CONFIGURATION LINE...] runs one in the foreground, and sets $pid.
start_daemon() {
    mkdir -p "$WORK/$1"
    (($# == 1)) || printf '%s\n' "${@:2}" >"$WORK/$1/livegrind.conf"
    at "$1" spawn "$1" livegrindd
    wait_until grep -q 'is ready' "$WORK/$1.log"
}

# start_hub NAME [LINE OF [hub]...] also sets $hub, its URL. All hubs share $WORK/tokens, which
# holds the tokens in $WORK/read.token and $WORK/write.token.
start_hub() {
    local scope port scheme=http
    for scope in read write; do
        [[ -s $WORK/$scope.token ]] ||
            livegrind token test --scope "$scope" --file "$WORK/tokens" >"$WORK/$scope.token"
    done
    port=$(free_port)
    [[ $* != *cert-file* ]] || scheme=https
    hub=$scheme://127.0.0.1:$port
    LIVEGRIND_TOKEN=$(<"$WORK/read.token")
    export LIVEGRIND_TOKEN
    start_daemon "$1" '[hub]' "listen = 127.0.0.1:$port" "token-file = $WORK/tokens" "${@:2}"
}

# start_host NAME URL [LINE OF [forward]...] starts a daemon of that host name, which forwards.
start_host() {
    start_daemon "$1" '[daemon]' "host = $1" '[forward]' "url = $2" \
        "token-file = $WORK/write.token" "${@:3}"
}

# Writes $WORK/cert.pem and $WORK/key.pem, for 127.0.0.1.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=hub \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$WORK/key.pem" -out "$WORK/cert.pem" 2>/dev/null
}

# write_work CALLS PER_CALL prints a profile in which main calls work.
write_work() {
    local cost=$(($1 * $2))
    printf 'events: Ir\nfn=main\n1 0\ncfn=work\ncalls=%d 2\n1 %d\nfn=work\n2 %d\ntotals: %d\n' \
        "$1" "$cost" "$cost" "$cost"
}

# store_work CALLS PER_CALL [IMPORT OPTION...] stores such a profile, and prints its id.
store_work() {
    local file=$WORK/work.$BASHPID line
    write_work "$1" "$2" >"$file"
    line=$(livegrind import "${@:3}" "$file") && echo "${line%% *}"
}

# has_profiles COUNT [HISTORY OPTION...]
has_profiles() {
    [[ $(livegrind history --json --all "${@:2}" | jq length) == "$1" ]]
}

# Configures a cluster of two shards, whose URLs are ${shard_urls[0]} and ${shard_urls[1]}. Their
# settings suit tiny tables, unless $SHARD_SETTINGS gives others.
plan_shards() {
    local shard members='' native=("$(free_port)" "$(free_port)") http
    local small='<max_threads>1</max_threads><max_read_buffer_size>65536</max_read_buffer_size>'
    small+='<max_compress_block_size>65536</max_compress_block_size>'
    for shard in 0 1; do
        members+="<shard><replica><host>127.0.0.1</host><port>${native[shard]}</port></replica></shard>"
    done
    for shard in 0 1; do
        http=$(free_port)
        shard_urls[shard]=http://127.0.0.1:$http
        mkdir "$WORK/shard$shard"
        cat >"$WORK/shard$shard/config.xml" <<-END
			<yandex>
			<logger><level>warning</level><console>1</console></logger>
			<listen_host>127.0.0.1</listen_host>
			<http_port>$http</http_port><tcp_port>${native[shard]}</tcp_port>
			<path>$WORK/shard$shard/</path><mark_cache_size>268435456</mark_cache_size>
			<remote_servers><livegrind>$members</livegrind></remote_servers>
			<users_config>config.xml</users_config>
			<profiles><default>${SHARD_SETTINGS-$small}</default></profiles>
			<quotas><default/></quotas>
			<users><default><password/><networks><ip>127.0.0.1</ip></networks>
			<profile>default</profile><quota>default</quota></default></users>
			</yandex>
		END
    done
}

# start_shards NUMBER... sets ${shard_pids[NUMBER]}.
start_shards() {
    local shard
    for shard; do
        spawn "shard$shard" clickhouse-server --config-file="$WORK/shard$shard/config.xml"
        shard_pids[shard]=$pid
    done
    for shard; do
        wait_until curl -fs "${shard_urls[shard]}/ping" || return
    done
}

# start_current_clickhouse [cluster] starts it as the only shard, or skips the test.
start_current_clickhouse() {
    local port
    [[ -d $ROOT/tests/clickhouse/node_modules/chdb ]] || skip "needs chdb: npm ci --prefix tests/clickhouse"
    port=$(free_port)
    shard_urls=("http://127.0.0.1:$port")
    mkdir "$WORK/shard0"
    spawn shard0 node "$ROOT/tests/clickhouse/server.js" "$WORK/shard0" "$port" "$@"
    WAIT_SECONDS=120 wait_until curl -fs "${shard_urls[0]}/ping"
}

# ask_clickhouse URL STATEMENT
ask_clickhouse() {
    curl -sS --fail-with-body "$1" --data-binary @- <<<"$2"
}

# Runs the Python on standard input after tests/lib/peer.py, as the user of the last "become".
with_peer() {
    "${as[@]}" /usr/bin/python3 -c "$(cat "$ROOT/tests/lib/peer.py" -)" "$@"
}
