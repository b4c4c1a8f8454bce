/* numbers.c - rounds and spells numbers. */
#include "common/numbers.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/memory.h"

__attribute__((format(printf, 1, 2))) static struct short_text make(const char *format, ...)
{
    struct short_text result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

/* Of a value below 1000. */
static int decimals_for_three_digits(double value)
{
    return __builtin_fabs(value) < 9.995 ? 2 : __builtin_fabs(value) < 99.95;
}

static struct short_text with_unit(double value, const char *unit)
{
    return make("%.*f %s", decimals_for_three_digits(value), value, unit);
}

struct short_text format_count(int64_t count)
{
    struct short_text result = { 0 };
    char digits[24], *to = result.text;
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    return result;
}

struct short_text format_amount(double amount)
{
    double size = __builtin_fabs(amount);
    if (!(size < 0x1p63))
        return make("%.3g", amount);
    if (size >= 999.95 || amount == (double)(int64_t)amount)
        return format_count((int64_t)(amount + (amount < 0 ? -0.5 : 0.5)));
    return size >= 1 ? make("%.1f", amount) : make("%.2g", amount);
}

struct short_text format_brief(double amount)
{
    const char *prefix = "kMGTPE";
    if (!(__builtin_fabs(amount) >= 1e5 && __builtin_fabs(amount) < 1e20))
        return format_amount(amount);
    for (amount /= 1000; __builtin_fabs(amount) >= 999.5; amount /= 1000)
        prefix++;
    return make("%.*f%c", decimals_for_three_digits(amount), amount, *prefix);
}

struct short_text format_words(int64_t count)
{
    static const char *const words[] = { "million", "billion", "trillion", "quadrillion",
                                         "quintillion" };
    double value = (double)count / 1e6;
    if (__builtin_fabs(value) < 1)
        return format_count(count);
    size_t word = 0;
    for (; __builtin_fabs(value) >= 999.5 && word + 1 < COUNT_OF(words); word++)
        value /= 1000;
    return with_unit(value, words[word]);
}

struct short_text format_percent(double share)
{
    if (share >= 0.9995 && share < 1.0005)
        return make("100%%");
    return make(share != 0 && __builtin_fabs(share) < 0.00995 ? "%.2f%%" : "%.1f%%", share * 100);
}

struct short_text format_growth(double share)
{
    if (!__builtin_isfinite(share))
        return make("new");
    if (share == 0)
        return make("0%%");
    return make(__builtin_fabs(share) < 0.1 ? "%+.2f%%" : "%+.1f%%", share * 100);
}

struct short_text format_duration(int64_t ns)
{
    int64_t seconds = ns / 1000000000;
    if (seconds >= 86400)
        return make("%" PRId64 " d %d h", seconds / 86400, (int)(seconds / 3600 % 24));
    if (seconds >= 3600)
        return make("%d h %d min", (int)(seconds / 3600), (int)(seconds / 60 % 60));
    if (seconds >= 60)
        return make("%d min %d s", (int)(seconds / 60), (int)(seconds % 60));
    if (ns >= 999500000)
        return with_unit((double)ns / 1e9, "s");
    if (ns >= 999500)
        return with_unit((double)ns / 1e6, "ms");
    return ns ? with_unit((double)ns / 1e3, "us") : make("0 s");
}

struct short_text format_bytes(int64_t bytes)
{
    static const char *const units[] = { "KB", "MB", "GB", "TB" };
    if (bytes < 1024)
        return make("%" PRId64 " B", bytes);
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    return with_unit(value, units[unit]);
}

struct short_text format_time(int64_t unix_ns)
{
    struct short_text result = { 0 };
    time_t seconds = unix_ns / 1000000000;
    struct tm local;
    if (localtime_r(&seconds, &local))
        strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S", &local);
    return result;
}
