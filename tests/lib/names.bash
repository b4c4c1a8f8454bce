# Small programs of a known cost, for the tests of names.

# loop NAME N prints assembly for a function of exactly 2N+2 instructions.
loop() {
    cat <<END
.globl $1
.type $1, @function
$1: .cfi_startproc
    mov \$$2, %ecx
1:  dec %ecx
    jnz 1b
    ret
.cfi_endproc
.size $1, . - $1
END
}

# build_loop OUTPUT NAME [FLAG...] builds a program that calls NAME once, for 2002 instructions.
build_loop() {
    loop "$2" 1000 >"$2.s"
    echo "void $2(void); int main(void) { $2(); }" >main.c
    gcc -g -Wa,--noexecstack main.c "$2.s" -o "$1" "${@:3}"
}

build_id_path() {
    readelf -n "$1" | sed -n 's|.*Build ID: \(..\)\(.*\)|.build-id/\1/\2.debug|p'
}

# self_of FUNCTION [OPTION...] prints its Ir in the file "profile".
self_of() {
    livegrind report profile --json "${@:2}" |
        jq --arg name "$1" '[.functions[] | select(.name == $name).self.Ir] | add // 0'
}

# count [OPTION...] PROGRAM... writes the file "profile".
count() {
    "${as[@]}" livegrind run -q -o profile "$@"
}
