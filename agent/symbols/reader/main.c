/* livegrind-symbols - reads ELF and DWARF for the other programs:
 *
 *   serve               is the reader of agent/symbols/wire.h, on standard input
 *   add DIRECTORY...    copies a profile from standard input to standard output, with the names
 *                       and lines that debug files in those directories add to it */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/symbols/reader/binary.h"
#include "agent/symbols/rename.h"
#include "common/file.h"
#include "schema/formats/formats.h"

static int add(const char *const *directories, struct error *err)
{
    struct buffer bytes = { 0 };
    struct profile *profile = NULL;
    int rc = file_read_fd(STDIN_FILENO, "the profile", PROFILE_MAX_BYTES, &bytes, err);
    if (rc == 0)
        rc = profile_decode(bytes.data, bytes.size, &profile, err);
    if (rc == 0) {
        struct symbols *symbols = symbols_new();
        if (profile_rename(profile, symbols, directories)) {
            bytes.size = 0;
            profile_encode(profile, &bytes);
        }
        symbols_free(symbols);
        if (fwrite(bytes.data, bytes.size, 1, stdout) != 1 || fflush(stdout) != 0)
            rc = error_set(err, errno, "cannot write the profile: %s", strerror(errno));
    }
    profile_free(profile);
    buffer_free(&bytes);
    return rc;
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        return serve(STDIN_FILENO);
    if (argc < 2 || strcmp(argv[1], "add") != 0) {
        fprintf(stderr, "livegrind-symbols is started by livegrind; see 'livegrind --help'\n");
        return 2;
    }
    if (add((const char *const *)argv + 2, &err) == 0)
        return 0;
    fprintf(stderr, "livegrind-symbols: %s\n", err.message);
    return 1;
}
