/* json.h - cJSON with exact 64-bit integers.
 *
 * cJSON keeps numbers as doubles, which lose counts above 2^53. Integers made or parsed here are
 * kept as their digits where that matters, so always read them with json_int() or json_get_int().
 * Getters accept NULL and items of the wrong type, and then give their fallback. */
#ifndef COMMON_JSON_H
#define COMMON_JSON_H

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

/* Parses one whole value. The caller owns *out (cJSON_Delete). */
int json_parse(const char *text, size_t size, cJSON **out, struct error *err);
/* Writes item, indented, and a newline. */
void json_print(FILE *out, const cJSON *item);

cJSON *json_new_int(int64_t value);
void json_add_int(cJSON *object, const char *key, int64_t value);
/* Adds nothing if value is NULL. */
void json_add_string(cJSON *object, const char *key, const char *value);
/* Adds a new, empty object to an array, and returns it. */
cJSON *json_append_object(cJSON *array);
/* Adds or replaces a member. Takes item. */
void json_set(cJSON *object, const char *key, cJSON *item);

int64_t json_int(const cJSON *item, int64_t fallback);
cJSON *json_get(const cJSON *object, const char *key);
int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback);
double json_get_double(const cJSON *object, const char *key, double fallback);
bool json_get_bool(const cJSON *object, const char *key, bool fallback);
/* Borrowed from object. */
const char *json_get_string(const cJSON *object, const char *key, const char *fallback);

#endif
