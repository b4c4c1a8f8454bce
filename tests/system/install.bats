#!/usr/bin/env bats
# Installed by make or as a package, with no source tree in sight, the main job runs.

load ../lib/test
load ../lib/profiling

make_here() {
    env -u MAKEFLAGS make -s -C "$ROOT" "BUILD=$(realpath --relative-base="$ROOT" "$BUILD")" "$@"
}

# unit_setting FILE KEY
unit_setting() {
    sed -n "s/^$2=//p" "$1"
}

# Prints a script that profiles the Redis on $redis_port with the livegrind on PATH.
main_job() {
    cat <<SCRIPT
set -e
livegrind attach $redis_pid
redis-benchmark -h 127.0.0.1 -p $redis_port -q -t incr -n 1000
livegrind dump $redis_pid
livegrind detach $redis_pid
livegrind report last~1 --json | jq -e '.functions[] | select(.name == "incrCommand").calls == 1000'
SCRIPT
}

@test "make install honours DESTDIR and PREFIX, and the units verify" {
    (umask 077 && make_here install "DESTDIR=$WORK/stage" "PREFIX=$WORK/prefix")
    assert [ ! -e prefix ]
    mv "stage$WORK/prefix" prefix
    assert_equal "$(find prefix ! -perm -004 -o -xtype l)" ""
    assert [ ! -e prefix/bin/valgrind ]
    run -0 prefix/libexec/livegrind/valgrind --tool=callgrind /bin/true
    run -0 systemd-analyze verify --man=no prefix/lib/systemd/system/*
    assert_output ""
    XDG_RUNTIME_DIR=$WORK run -0 systemd-analyze --user verify --man=no prefix/lib/systemd/user/*
    assert_output ""
    systemd-analyze security --offline=yes --threshold=20 prefix/lib/systemd/system/livegrindd.service
    cp prefix/share/doc/livegrind/examples/livegrind.conf "$LIVEGRIND_HOME"
    livegrindd --check
}

@test "installed, with the source tree hidden, an ordinary user runs the main job" {
    needs_root
    make_here install "PREFIX=$WORK/prefix"
    install -d -o "$ALICE" alice
    become "$ALICE"
    REDIS_WRAPPER=("${as[@]}")
    start_redis
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$ROOT" \
        "${as[@]}" env -u LIVEGRIND_HOME "HOME=$WORK/alice" "PATH=$WORK/prefix/bin:/usr/bin" sh -c "$(main_job)" 3>&-
    assert [ -d alice/.local/state/livegrind ]
}

# Starts a process with a throwaway copy of the system's folders, and sets $inside to enter it.
start_throwaway_system() {
    mkdir layers
    # shellcheck disable=SC2016
    spawn system unshare --mount sh -ec '
        mount -t tmpfs none layers
        for folder in etc usr var; do
            mkdir layers/$folder layers/$folder.work
            mount -t overlay none -o lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work /$folder
        done
        mount -t tmpfs -o mode=755 none /run && mount -t tmpfs none "$0"
        touch ready && exec sleep 600' "$ROOT"
    wait_until test -e ready
    inside=(nsenter --target "$pid" --mount "--wd=$WORK" env -u LIVEGRIND_HOME PATH=/usr/bin:/usr/sbin)
}

@test "lintian accepts the package, which runs the main job through the activated system daemon" {
    needs_root
    # Under "make soak" it is compiled afresh, with Debian's flags.
    DEB_BUILD_OPTIONS=noautodbgsym DPKG_DEB_COMPRESSOR_LEVEL=0 make_here deb "REUSE_BUILD=$(rounds 1 '')" >deb.log 2>&1
    cp "$BUILD"/deb/livegrind_*.deb livegrind.deb
    lintian --fail-on error,warning livegrind.deb
    start_throwaway_system
    "${inside[@]}" dpkg --install livegrind.deb

    units=$ROOT/systemd/system
    read -ra start < <(unit_setting "$units/livegrindd.service" ExecStart)
    socket=$(unit_setting "$units/livegrindd.socket" ListenStream)
    "${inside[@]}" mkdir -p "${socket%/*}"
    spawn daemon "${inside[@]}" systemd-socket-activate --listen "$socket" \
        setpriv --reuid livegrind --regid livegrind --clear-groups --no-new-privs "${start[@]}"
    daemon=$pid
    wait_until "${inside[@]}" chmod "$(unit_setting "$units/livegrindd.socket" SocketMode)" "$socket"

    become "$ALICE"
    # shellcheck disable=SC2034 # start_redis reads it
    REDIS_WRAPPER=("${as[@]}")
    start_redis
    "${inside[@]}" "${as[@]}" sh -c "$(main_job)" 3>&-
    assert_equal "$(<"/proc/$daemon/comm")" livegrindd
    "${inside[@]}" sh -c 'ls /var/lib/livegrind/*.db'
}

@test "the package's Build-Depends name every library that the build needs" {
    while read -r package; do
        grep -q "^ ${package}[, ]" "$ROOT/debian/control" || fail "debian/control lacks $package"
    done < <(grep -oE '^[a-z0-9-]+' "$ROOT/packages/build" | grep -vxE 'gcc|libc6-dev|make')
}
