/* livegrind-symbols - reads ELF and DWARF for the other programs. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/tracer/symbols/reader/binary.h"

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return serve(STDIN_FILENO);
    fprintf(stderr, "livegrind-symbols is started by livegrind; see 'livegrind --help'\n");
    return 2;
}
