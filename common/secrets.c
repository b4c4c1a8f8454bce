#include "common/secrets.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/memory.h"

#define MASK "***"
#define NAME_TAIL 48 /* what a longer name means is decided by its end */

static const char *const secret_names[] = {
    "*password*", "*passwd*", "*passphrase*", "*secret*",       "*credential*", "*pass",
    "*passin",    "*passout", "*pwd",         "*[-_.]pw",       "*token",       "*key",
    "*auth",      "*cookie",  "sig",          "*authorization", NULL,
};
/* These say where a secret is, or whether there is one. */
static const char *const harmless_names[] = {
    "*file", "*path", "*dir", "*stdin", "--no-*", "--skip-*", "--ask-*", "*bypass", NULL,
};

static const struct short_option {
    const char *programs, *option;
    bool joined_only; /* by itself, the option asks for the password */
} short_options[] = {
    { "mysql*", "-p", true },   { "mariadb*", "-p", true }, { "mongo*", "-p", false },
    { "sshpass", "-p", false }, { "redis-*", "-a", false }, { "valkey-*", "-a", false },
    { "ldap*", "-w", false },   { "curl", "-u", false },    { "curl", "--user", false },
};

static bool matches_any(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

static bool is_name_letter(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_' || c == '.';
}

static const char *end_of_name(const char *at)
{
    while (is_name_letter(*at))
        at++;
    return at;
}

static bool is_secret_name(const char *start, const char *end)
{
    char name[NAME_TAIL + 1];
    if (end - start > NAME_TAIL)
        start = end - NAME_TAIL;
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    return matches_any(secret_names, name) && !matches_any(harmless_names, name);
}

/* An argument may hold a shell's command, so quotes and backslashes count. */
static const char *end_of_value(const char *at, const char *stops)
{
    char quote = 0;
    for (const char *start = at; *at && (quote || !strchr(stops, *at)); at++)
        if (*at == '\\' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (at == start && (*at == '"' || *at == '\''))
            quote = *at;
    return at;
}

/* Where the value of a name that looks secret starts, or NULL. */
static const char *value_of_name(const char *name, const char *end)
{
    end += *end == '"' || *end == '\'';
    if (*end == '=')
        return end + 1;
    if (*end == ' ')
        return *name == '-' && strncmp(end, " --", 3) != 0 ? end + 1 : NULL;
    if (*end != ':')
        return NULL;
    const char *value = end + 1 + strspn(end + 1, " ");
    if (strncasecmp(value, "Bearer ", 7) == 0 || strncasecmp(value, "Basic ", 6) == 0 ||
        strncasecmp(value, "token ", 6) == 0)
        value = strchr(value, ' ') + 1;
    return value;
}

/* `programs` has a bit for each row of short_options whose program the line has named so far. */
static const char *value_of_short_option(const char *word, unsigned programs)
{
    for (size_t i = 0; i < COUNT_OF(short_options); i++) {
        size_t length = strlen(short_options[i].option);
        if (!(programs >> i & 1) || strncmp(word, short_options[i].option, length) != 0)
            continue;
        if (word[length] == ' ')
            return short_options[i].joined_only ? NULL : word + length + 1;
        if (word[1] != '-')
            return word + length;
    }
    return NULL;
}

static unsigned programs_named(const char *start, const char *end)
{
    char name[NAME_TAIL + 1];
    unsigned programs = 0;
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    for (size_t i = 0; i < COUNT_OF(short_options); i++)
        programs |= (unsigned)(fnmatch(short_options[i].programs, name, 0) == 0) << i;
    return programs;
}

static void mask_named_values(const char *line, struct buffer *out)
{
    unsigned programs = 0;
    for (const char *at = line; *at;) {
        const char *end = end_of_name(at), *value = NULL, *before = at == line ? " " : at - 1;
        if (end > at) {
            value = *before == ' ' ? value_of_short_option(at, programs) : NULL;
            if (!value && is_secret_name(at, end))
                value = value_of_name(at, end);
            programs |= programs_named(at, end);
        }
        const char *kept = value ?: end + (end == at);
        buffer_append(out, at, kept - at);
        at = value ? end_of_value(value, strchr("?&", *before) ? " &" : " ") : kept;
        if (at > kept)
            buffer_append(out, MASK, strlen(MASK));
    }
}

/* People leave the @ and / in a password unescaped, so it runs to the last @ of its word. */
static void mask_addresses(const char *line, struct buffer *out)
{
    for (const char *word = line, *end; *word; word = end) {
        end = strchrnul(word + 1, ' ');
        const char *host = memrchr(word, '@', end - word) ?: word;
        const char *scheme_end = memmem(word, host - word, "://", 3);
        const char *user = scheme_end ? scheme_end + 3 : word;
        const char *colon = memchr(user, ':', host - user);
        size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
        if (colon && !(digits && colon[1 + digits] == '/')) { /* which is a port, and a path */
            buffer_printf(out, "%.*s" MASK, (int)(colon + 1 - word), word);
            word = host;
        }
        buffer_append(out, word, end - word);
    }
}

char *secrets_mask(const char *line)
{
    struct buffer half = { 0 }, whole = { 0 };
    mask_addresses(line, &half);
    mask_named_values(half.data ?: "", &whole);
    buffer_free(&half);
    return whole.data ?: xstrdup("");
}

static bool ends_in_secret(const char *line)
{
    char *masked = secrets_mask(line);
    size_t length = strlen(masked);
    bool secret = length >= strlen(MASK) && strcmp(masked + length - strlen(MASK), MASK) == 0;
    free(masked);
    return secret;
}

/* Whether `start`, up to its first space, is a secret or NAME=SECRET after the words of `line`. */
static bool begins_secret(const struct buffer *line, const char *start, size_t length)
{
    const char *last = line->size > 1 ? memrchr(line->data, ' ', line->size - 1) : NULL;
    int program = last ? (int)strcspn(line->data, " ") : 0;
    char *context =
        xasprintf("%.*s%s%.*s", program, line->data, last ?: line->data, (int)length, start);
    bool secret = ends_in_secret(context);
    free(context);
    return secret;
}

void secrets_add_word(struct buffer *line, const char *word, size_t length)
{
    const char *space = memchr(word, ' ', length);
    buffer_append(line, " ", line->data ? 1 : 0);
    bool escaped = space && begins_secret(line, word, space - word);
    for (size_t i = 0; i < length; i++) {
        buffer_append(line, "\\", escaped && word[i] == ' ');
        buffer_append(line, &word[i], 1);
    }
}
