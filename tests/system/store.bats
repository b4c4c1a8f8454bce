#!/usr/bin/env bats
# The SQLite store as a whole: its released layout, subtotals, backups, and litter in the spool.
# shellcheck disable=SC2154 # tests/lib sets the variables

load ../lib/test
load ../lib/fleet
load ../lib/stores

has_subtotals() {
    test "$(sqlite3 home/livegrind.db 'SELECT count(*) FROM subtotals')" "$@"
}

@test "the released database opens whole, and a later one is refused" {
    zcat "$ROOT/tests/fixtures/store/sqlite-2.db.gz" >home/livegrind.db
    check_released_store
    wait_until has_subtotals -gt 0
    check_released_store
    run -0 sqlite3 home/livegrind.db 'PRAGMA integrity_check; SELECT count(*) FROM removed'
    assert_output $'ok\n1'
    livegrind shutdown
    sqlite3 home/livegrind.db 'PRAGMA user_version = 999'
    run -1 livegrind history
    assert_output --partial 'use the newer livegrind'
}

@test "the daemon makes subtotals by itself, and drops them with their profiles" {
    store_many 30 100 --service cache --host a
    store_many 3 200 --service cache --host b
    wait_until has_subtotals -gt 0
    livegrind delete host=b
    run -0 livegrind report service=cache --json
    assert_json '.totals.Ir == 30 * 1000'
    livegrind delete host=a
    wait_until has_subtotals -eq 0
}

@test "a backup that was taken under load is whole, private, and can be restored" {
    store_many 100 1 --service old
    export -f store_many write_work
    spawn uploads bash -c 'while store_many 5 100 --service new; do :; done'
    uploads=$pid
    wait_until livegrind report service=new
    before=$(livegrind history --json --all | jq length)
    mkdir restored
    echo earlier >restored/livegrind.db
    chmod 644 restored/livegrind.db
    run -0 livegrind backup restored/livegrind.db --json
    count=$(jq .profiles <<<"$output")
    is_running "$uploads"
    stop "$uploads"
    ((count >= before))
    assert_equal "$(ls restored) $(stat -c %a restored/livegrind.db)" 'livegrind.db 600'

    at restored has_profiles "$count"
    run -0 at restored livegrind report since=@1 --json
    assert_json ".totals.Ir == 100 * 10 + ($count - 100) * 1000"
    run -0 sqlite3 restored/livegrind.db "PRAGMA integrity_check; PRAGMA auto_vacuum;
        SELECT sum(calls) FROM function_costs WHERE function = 'work'"
    assert_output $'ok\n2\n'$((count * 10))
    at restored store_work 1 1
}

@test "a backup goes through a pipe, needs no daemon, and never replaces the store" {
    run -1 livegrind backup copy.db
    assert_output --partial 'nothing has been stored'
    store_work 2 3
    run -1 livegrind backup home/livegrind.db-wal
    livegrind shutdown
    livegrind backup - | cat >piped.db
    assert_equal "$(sqlite3 piped.db 'SELECT total FROM profiles')" 6
    ln -s home/livegrind.db link
    run -1 livegrind backup link
    assert_output --partial 'the store itself'
    run -1 livegrind backup missing/copy.db
    assert_output --partial 'cannot write in'
    has_profiles 1
}

spool_holds() {
    [[ $(cd home/spool && echo *) == "$1" ]]
}

@test "litter in the spool expires, by age and by size" {
    mkdir -p home/spool/folder
    for name in junk dead.partial old.profile.refused stale.profile; do echo x >"home/spool/$name"; done
    touch -d '8 days ago' home/spool/*
    head -c 2M /dev/zero | tee home/spool/writing.partial >home/spool/large.profile.refused
    echo x >home/spool/new.profile.refused
    start_daemon home '[daemon]' 'max-size = 10M'
    wait_until spool_holds 'new.profile.refused stale.profile.refused writing.partial'
}

@test "a dump that an earlier daemon refused is tried again" {
    id=$(store_work 2 3)
    mkdir -p later/spool
    sqlite3 home/livegrind.db "SELECT writefile('later/spool/$id.profile.refused', body) FROM bodies"
    run -0 at later livegrind report "$id" --json
    assert_json '.totals.Ir == 6'
    assert_equal "$(ls later/spool)" ''
}
