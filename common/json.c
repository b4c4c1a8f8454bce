#include "common/json.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/memory.h"
#include "common/utf8.h"

/* cJSON prints 15 significant digits, and turns to exponents beyond them. */
#define EXACT_DIGITS 15

struct scanner {
    const char *at, *end;
};

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Returns the length of the next number in a text that cJSON has accepted, and moves past it. */
static size_t scan_number(struct scanner *s)
{
    for (bool quoted = false; s->at < s->end; s->at++) {
        if (quoted && *s->at == '\\')
            s->at++;
        else if (*s->at == '"')
            quoted = !quoted;
        else if (!quoted && is_one_of(*s->at, "-0123456789"))
            break;
    }
    const char *start = s->at;
    while (s->at < s->end && is_one_of(*s->at, "-+.eE0123456789"))
        s->at++;
    return s->at - start;
}

/* The tree holds its numbers in the order of the text, so one walk pairs each with its digits. */
static void restore_integers(cJSON *item, struct scanner *s)
{
    for (; item; item = item->next) {
        restore_integers(item->child, s);
        if (!cJSON_IsNumber(item))
            continue;
        size_t length = scan_number(s);
        if (length <= EXACT_DIGITS || length > strlen("-9223372036854775808"))
            continue;
        char *digits = xasprintf("%.*s", (int)length, s->at - length);
        if (strpbrk(digits, ".eE")) {
            free(digits);
            continue;
        }
        item->type = cJSON_Raw;
        item->valuestring = digits;
    }
}

int json_parse(const char *text, size_t size, cJSON **out, struct error *err)
{
    const char *stop = text;
    cJSON *root = size ? cJSON_ParseWithLengthOpts(text, size, &stop, false) : NULL;
    while (root && stop < text + size && is_one_of(*stop, " \t\r\n"))
        stop++;
    *out = NULL;
    if (!root || stop != text + size) {
        cJSON_Delete(root);
        return error_set(err, EBADMSG, "malformed JSON at byte %td", stop - text);
    }
    restore_integers(root, &(struct scanner){ text, text + size });
    *out = root;
    return 0;
}

void json_print(FILE *out, const cJSON *item)
{
    char *text = cJSON_Print(item);
    char *valid = utf8_repair(text ? text : "null");
    fprintf(out, "%s\n", valid);
    free(valid);
    free(text);
}

cJSON *json_new_int(int64_t value)
{
    /* Digits also for small values: cJSON prints each double, and then scans it back to check. */
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    return cJSON_CreateRaw(digits);
}

void json_add_int(cJSON *object, const char *key, int64_t value)
{
    cJSON_AddItemToObject(object, key, json_new_int(value));
}

void json_add_string(cJSON *object, const char *key, const char *value)
{
    if (value)
        cJSON_AddStringToObject(object, key, value);
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_set(cJSON *object, const char *key, cJSON *item)
{
    cJSON *old = cJSON_DetachItemFromObjectCaseSensitive(object, key);
    cJSON_AddItemToObject(object, key, item);
    cJSON_Delete(old); /* last, because key may be its own */
}

int64_t json_int(const cJSON *item, int64_t fallback)
{
    if (cJSON_IsRaw(item)) {
        char *end;
        errno = 0;
        int64_t value = strtoll(item->valuestring, &end, 10);
        return errno || *end ? fallback : value;
    }
    if (cJSON_IsNumber(item) && item->valuedouble >= -0x1p63 && item->valuedouble < 0x1p63)
        return (int64_t)item->valuedouble;
    return fallback;
}

cJSON *json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback)
{
    return json_int(json_get(object, key), fallback);
}

double json_get_double(const cJSON *object, const char *key, double fallback)
{
    const cJSON *item = json_get(object, key);
    if (cJSON_IsRaw(item))
        return strtod(item->valuestring, NULL);
    return cJSON_IsNumber(item) ? item->valuedouble : fallback;
}

bool json_get_bool(const cJSON *object, const char *key, bool fallback)
{
    const cJSON *item = json_get(object, key);
    return cJSON_IsBool(item) ? cJSON_IsTrue(item) : fallback;
}

const char *json_get_string(const cJSON *object, const char *key, const char *fallback)
{
    const cJSON *item = json_get(object, key);
    return cJSON_IsString(item) ? item->valuestring : fallback;
}
