#!/usr/bin/env bats
# The check that "make lint" makes of the includes between folders.

load ../lib/test

# check FILE HEADER
check() {
    mkdir -p "$(dirname "$1")"
    printf '#include <stdio.h>\n#include %s\n' "$2" >"$1"
    "$ROOT/tests/layout" "$1"
}

@test "a folder may include itself, those above it, and the shared ones" {
    check daemon/fleet/a.c '"daemon/fleet/a.h"'
    check daemon/fleet/a.c '"daemon/store/store.h"'
    check ctl/a.c '"schema/protocol/paths.h"'
    check agent/tracer/a.c '"common/linux/proc.h"'
    check tests/unit/a.c '"daemon/store/store.h"'
}

@test "an include that goes against the order fails, with its place" {
    run -1 check daemon/store/a.c '"daemon/fleet/hub.h"'
    assert_output --partial 'daemon/store/a.c:2: daemon/store/ may not include daemon/fleet/hub.h'
    run -1 check common/a.h '"schema/profile/profile.h"'
    run -1 check common/a.h '<common/linux/proc.h>'
    run -1 check daemon/store/a.c '"../fleet/hub.h"'
    run -1 check daemon/new/a.c '"common/error.h"'
    assert_output --partial 'daemon/new/ has no row'
}

@test "the three programs do not include each other, nor does what they share include them" {
    for from in agent/tracer daemon ctl schema/protocol; do
        for to in agent/model daemon/base ctl; do
            [[ ${from%/*} == "${to%/*}" ]] || run -1 check "$from/a.c" "\"$to/b.h\""
        done
    done
}
