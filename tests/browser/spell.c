/* Reads lines of "FORMAT NUMBER", and prints each number as common/numbers.c spells it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/numbers.h"

static struct short_text spell(const char *format, double value)
{
    return strcmp(format, "count") == 0     ? format_amount(value)
           : strcmp(format, "brief") == 0   ? format_brief(value)
           : strcmp(format, "words") == 0   ? format_words((int64_t)value)
           : strcmp(format, "percent") == 0 ? format_percent(value)
           : strcmp(format, "growth") == 0  ? format_growth(value)
                                            : format_duration((int64_t)value);
}

int main(void)
{
    char format[16], number[64];
    while (scanf("%15s %63s", format, number) == 2)
        puts(spell(format, strtod(number, NULL)).text);
    return 0;
}
