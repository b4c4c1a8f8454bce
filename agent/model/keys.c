#include "agent/model/keys.h"

static void add_byte(struct key_text *key, char byte)
{
    if (key->length < KEY_MAX_BYTES)
        key->bytes[key->length++] = byte ?: ' ';
    else
        __builtin_memcpy(key->bytes + KEY_MAX_BYTES - 3, "...", 3);
}

void key_add_text(struct key_text *key, const char *text, size_t length)
{
    for (size_t i = 0; i < length && i <= KEY_MAX_BYTES; i++)
        add_byte(key, text[i]);
}

void key_add_number(struct key_text *key, uint64_t number, bool is_signed)
{
    char digits[20], *end = digits + sizeof digits, *at = end;
    if (is_signed && (int64_t)number < 0) {
        add_byte(key, '-');
        number = -number;
    }
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    key_add_text(key, at, end - at);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static bool is_in_word(char c)
{
    return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || c == '$' || c & 0x80;
}

struct scan {
    const char *at, *end;
    bool sql;
    char last; /* that was added, other than a space */
};

static char peek(const struct scan *s, size_t ahead)
{
    return (char)(ahead < (size_t)(s->end - s->at) ? s->at[ahead] : 0);
}

static bool starts_statement(const struct scan *s)
{
    static const char verbs[][8] = { "select", "insert", "update", "delete", "with" };
    for (size_t v = 0; v < sizeof verbs / sizeof *verbs; v++) {
        size_t i = 0;
        while (verbs[v][i] && lower(peek(s, i)) == verbs[v][i])
            i++;
        if (!verbs[v][i] && !is_in_word(peek(s, i)))
            return true;
    }
    return false;
}

/* A quote that is doubled ends nothing. */
static size_t quoted_length(const struct scan *s, bool escapes)
{
    char quote = peek(s, 0);
    size_t i = 1, left = s->end - s->at;
    for (; i < left; i++) {
        char c = peek(s, i);
        if ((c == '\\' && escapes) || (c == quote && peek(s, i + 1) == quote))
            i++;
        else if (c == quote)
            return i + 1;
    }
    return left;
}

/* 12, -1.5e-3, 0x1f, or a whole hexadecimal word that begins with a digit. 0 if there is none. */
static size_t number_length(const struct scan *s)
{
    bool has_operand = is_in_word(s->last) || s->last == ')' || s->last == '?' || s->last == '"';
    size_t i = peek(s, 0) == '-' && !has_operand;
    if (!is_digit(peek(s, i)))
        return 0;
    for (char c; (c = peek(s, i)); i++)
        if (!is_in_word(c) &&
            !(is_digit(peek(s, i + 1)) &&
              (c == '.' || ((c == '-' || c == '+') && lower(peek(s, i - 1)) == 'e'))))
            break;
    return i;
}

/* The length of the value that starts here, or 0. In SQL, double quotes hold a name. */
static size_t value_length(struct scan *s, size_t *name_length)
{
    char c = peek(s, 0);
    if (c == '\'')
        return quoted_length(s, !s->sql);
    if (s->sql && lower(c) == 'e' && peek(s, 1) == '\'')
        return 1 + quoted_length(&(struct scan){ .at = s->at + 1, .end = s->end }, true);
    if (c != '"')
        return number_length(s);
    size_t length = quoted_length(s, !s->sql);
    if (!s->sql || (s->last == '=' && peek(s, length) != '.'))
        return length;
    *name_length = length;
    return 0;
}

static bool skip_spaces(struct scan *s)
{
    const char *start = s->at;
    while (is_space(peek(s, 0)))
        s->at++;
    return s->at > start;
}

void key_add_folded(struct key_text *key, const char *text, size_t length)
{
    struct scan s = { text, text + length, false, 0 };
    skip_spaces(&s);
    for (s.sql = starts_statement(&s); s.at < s.end;) {
        size_t kept = 1, value = value_length(&s, &kept);
        while (!value && is_in_word(peek(&s, 0)) && is_in_word(peek(&s, kept)))
            kept++;
        key_add_text(key, value ? "?" : s.at, value ? 1 : kept);
        s.last = (char)(value ? '?' : peek(&s, kept - 1));
        s.at += value ?: kept;
        if (skip_spaces(&s) && s.at < s.end)
            add_byte(key, ' ');
    }
}
