#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *err, int code, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    err->code = code;
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

int error_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    char context[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    return error_set(err, cause.code, "%s: %s", context, cause.message);
}
