#!/usr/bin/env bats
# Targets that see another world than ours: namespaces, other users, vanished files, filters.

load ../lib/test
load ../lib/profiling

only_child() {
    xargs <"/proc/$1/task/$1/children"
}

# contain UNSHARE-OPTION... starts the puppet as /app/puppet in a read-only root that we cannot see.
contain() {
    mkdir root
    cp "$HELPERS/puppet" .
    # shellcheck disable=SC2016 # the inner shell expands them
    start_puppet "${as[@]}" unshare --mount --pid --net --fork "$@" sh -ec '
        mount -t tmpfs none root && cd root && mkdir app usr proc old
        cp ../puppet app && mount --rbind /usr usr && ln -s usr/lib usr/lib64 .
        mount -t proc none proc && pivot_root . old && /usr/bin/umount -l /old
        /usr/bin/mount -o remount,bind,ro / && exec /app/puppet'
    rm puppet
    target=$(only_child "$puppet")
}

@test "own mount, pid and network namespaces, with a read-only root" {
    needs_root
    contain
    counts_exactly "$target"
}

@test "the same in a user namespace, as another user" {
    needs_root
    become "$ALICE"
    contain --user --map-root-user
    counts_exactly "$target"
}

@test "another user's process" {
    needs_root
    become "$ALICE"
    cp "$HELPERS/puppet" .
    start_puppet "${as[@]}" ./puppet
    counts_exactly "$puppet"
}

@test "a binary that was deleted" {
    cp "$HELPERS/puppet" .
    start_puppet ./puppet
    rm puppet
    counts_exactly "$puppet"
}

@test "a binary that was replaced" {
    cp "$HELPERS/puppet" .
    start_puppet ./puppet
    cp --remove-destination "$HELPERS/spin" puppet
    counts_exactly "$puppet"
}

# calls_in GROUP... expands systemd's named groups of system calls.
calls_in() {
    local name
    systemd-analyze syscall-filter "$@" | awk '/^ +[a-z_@]/ { print $1 }' | while read -r name; do
        if [[ $name == @* ]]; then calls_in "$name"; else echo "$name"; fi
    done | sort -u
}

@test "Redis under the restrictions of Debian's unit" {
    needs_root
    allowed=$(comm -23 <(calls_in @default @system-service) <(calls_in @privileged @resources) | paste -sd ,)
    cp "$HELPERS/confine" .
    become "$ALICE"
    # shellcheck disable=SC2016,SC2034 # the inner shell expands them; start_redis reads it
    REDIS_WRAPPER=(unshare --mount sh -ec '
        mount --bind /usr /usr && mount --bind confine confine
        for path in /usr confine; do mount -o remount,bind,ro $path; done
        findmnt -rno TARGET | grep -vE "^/(usr|proc|sys)|/confine$" | while read -r path; do
            mount -o remount,bind,ro,noexec "$path"
        done
        exec "$@"' sh "${as[@]}" unshare --user --map-current-user
        ./confine --no-wx "--only=$allowed" --)
    start_redis
    assert_equal "$(proc_status "$redis_pid" Seccomp)" 2
    livegrind attach "$redis_pid"
    redis-benchmark -h 127.0.0.1 -p "$redis_port" -q -t incr -n 1000 >/dev/null
    livegrind dump "$redis_pid"
    assert_equal "$(calls_of incrCommand)" 1000
    switch_rapidly "$redis_pid" 3
    livegrind detach "$redis_pid"
    assert_equal "$(redis ping)" PONG
}

# Either the attach is refused for the filter's sake, or it works without that call.
survives_filter() {
    start_puppet "$HELPERS/confine" "--kill=$1" -- "$HELPERS/puppet"
    if livegrind attach "$puppet" 2>refusal; then
        counts_exactly "$puppet"
    else
        grep -i seccomp refusal
    fi
    ask state
}

@test "a filter that would kill the target for a call of ours is found out first" {
    tries "deadly filters" survives_filter memfd_create ftruncate madvise getpid gettid tgkill \
        sched_yield rt_tgsigqueueinfo process_vm_readv prctl
}
