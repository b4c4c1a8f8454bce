/* shell.c FILE - runs SQL on a database in memory, and prints the rows. */
#include <sqlite3.h>
#include <stdio.h>

static int print_row(void *out, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%c", values[i] ? values[i] : "", i + 1 < count ? '|' : '\n');
    return 0;
}

int main(int argc, char **argv)
{
    static char sql[1 << 16];
    sqlite3 *db;
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file || !fread(sql, 1, sizeof sql - 1, file) || sqlite3_open(":memory:", &db))
        return 2;
    if (sqlite3_exec(db, sql, print_row, stdout, NULL) == SQLITE_OK)
        return 0;
    fprintf(stderr, "%s\n", sqlite3_errmsg(db));
    return 1;
}
