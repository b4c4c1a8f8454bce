#include "daemon/base/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void log_line(const char *format, ...)
{
    char text[2048], date[32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    struct tm now;
    if (!getenv("JOURNAL_STREAM")) /* the journal adds its own */
        strftime(date, sizeof date, "%F %T ", localtime_r(&(time_t){ time(NULL) }, &now));
    fprintf(stderr, "%s%s\n", date, text);
}

void log_outcome(const char *work, const struct error *err, struct error *last)
{
    if (err && err->code != last->code)
        log_line("%s failed, and will be tried again: %s", work, err->message);
    if (!err && last->code)
        log_line("%s works again", work);
    last->code = err ? err->code : 0;
}
