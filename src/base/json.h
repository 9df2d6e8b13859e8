/* json.h: writes indented JSON. Any bytes may be given as a string: what is not UTF-8 becomes U+FFFD.
 *
 * `key` names the member inside an object, and is NULL inside an array and at the top. */
#ifndef CAULK_JSON_H
#define CAULK_JSON_H

#include <stdbool.h>
#include <stdint.h>

struct text;

struct json {
    struct text *out;
    bool compact; /* no indentation or line breaks */
    int depth;
    bool has_items;
};

/* bracket is '{' or '[' to open, and '}' or ']' to close. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);
/* A NULL string is written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_int(struct json *json, const char *key, int64_t value);
/* These two saturate, since a damaged trace's figures may be of any size. */
void json_count(struct json *json, const char *key, uint64_t value);
void json_rounded(struct json *json, const char *key, double value);
/* null unless it is known. */
void json_count_if(struct json *json, const char *key, bool is_known, uint64_t value);
void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);

#endif
