#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

static void put_quoted(struct text *out, const char *string)
{
    text_put(out, "\"");
    while (*string) {
        uint32_t c = utf8_take(&string);
        if (c == '"' || c == '\\')
            text_printf(out, "\\%c", (char)c);
        else if (c < 0x20 || c == 0x7f)
            text_printf(out, "\\u%04x", c);
        else
            text_put_utf8(out, c);
    }
    text_put(out, "\"");
}

static void break_line(struct json *json)
{
    if (!json->compact) text_printf(json->out, "\n%*s", 2 * json->depth, "");
}

static void begin_item(struct json *json, const char *key)
{
    if (json->has_items) text_put(json->out, ",");
    if (json->depth) break_line(json);
    json->has_items = true;
    if (!key) return;
    put_quoted(json->out, key);
    text_put(json->out, json->compact ? ":" : ": ");
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_item(json, key);
    text_add(json->out, &bracket, 1);
    json->depth++;
    json->has_items = false;
}

void json_close(struct json *json, char bracket)
{
    json->depth--;
    if (json->has_items) break_line(json);
    text_add(json->out, &bracket, 1);
    json->has_items = true;
    if (!json->depth) text_put(json->out, "\n");
}

void json_string(struct json *json, const char *key, const char *value)
{
    begin_item(json, key);
    if (value)
        put_quoted(json->out, value);
    else
        text_put(json->out, "null");
}

void json_int(struct json *json, const char *key, int64_t value)
{
    begin_item(json, key);
    text_printf(json->out, "%" PRId64, value);
}

void json_count(struct json *json, const char *key, uint64_t value)
{
    json_int(json, key, value < INT64_MAX ? (int64_t)value : INT64_MAX);
}

void json_rounded(struct json *json, const char *key, double value)
{
    json_int(json, key, llround(fmax(-1e18, fmin(value, 1e18))));
}

void json_count_if(struct json *json, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_count(json, key, value);
    else
        json_null(json, key);
}

void json_null(struct json *json, const char *key)
{
    json_string(json, key, NULL);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_item(json, key);
    text_put(json->out, value ? "true" : "false");
}
