#include "gate/config.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/secrets.h"
#include "base/util.h"
#include "gate/places.h"
#include "parse/size.h"
#include "parse/value.h"
#include "report/report.h"

#define LARGEST_FILE (4 * MB)

__attribute__((format(printf, 4, 5))) static int refuse(struct config *config, const struct value *value,
                                                        struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *problem = arena_vprintf(&config->arena, format, args);
    va_end(args);
    return err_set(err, -EINVAL, "%s:%zu: %s", config->path, value->line, problem);
}

static const char **field_of(struct config_entry *entry, const char *key)
{
    return str_is(key, "cause")      ? &entry->cause
           : str_is(key, "file")     ? &entry->file
           : str_is(key, "function") ? &entry->function
           : str_is(key, "code")     ? &entry->code
           : str_is(key, "holder")   ? &entry->holder
           : str_is(key, "reason")   ? &entry->reason
                                     : NULL;
}

static int read_field(struct config *config, struct config_entry *entry, const struct value *value, struct err *err)
{
    if (str_is(value->key, "max-size") || str_is(value->key, "max_size"))
        return size_parse(value->text, &entry->max_size, err) ? refuse(config, value, err, "%s", err->message) : 0;
    const char *colon = strrchr(value->text, ':');
    if (str_is(value->key, "line") || (str_is(value->key, "file") && colon && isdigit((unsigned char)colon[1])))
        return refuse(config, value, err, "lines move, so give a part of the line as `code`, or put a comment on it");
    const char **field = field_of(entry, value->key);
    if (!field)
        return refuse(config, value, err,
                      "unknown key `%s`; an entry takes cause, file, function, code, holder, max-size and reason",
                      value->key);
    if (value->kind != VALUE_STRING || !value->text[0])
        return refuse(config, value, err, "`%s` takes one string that is not empty", value->key);
    *field = value->text;
    return 0;
}

/* As the report would write it, also where it was typed on Windows. */
static const char *tidy_pattern(struct arena *arena, const char *pattern)
{
    char *tidy = arena_printf(arena, "%s", pattern);
    for (char *backslash = tidy; (backslash = strchr(backslash, '\\'));) *backslash = '/';
    while (str_starts(tidy, "./")) tidy += 2;
    while (str_ends(tidy, "/")) tidy[strlen(tidy) - 1] = '\0';
    return tidy;
}

static int read_entry(struct config *config, const struct value *value, struct err *err)
{
    struct config_entry entry = {.line = value->line, .cause = value->kind == VALUE_STRING ? value->text : NULL};
    if (value->kind != VALUE_STRING && value->kind != VALUE_TABLE)
        return refuse(config, value, err, "an entry of `accept` is the name of a cause, or a table");
    value_each (field, value)
        if (read_field(config, &entry, field, err)) return -EINVAL;
    if (!entry.cause && !entry.file && !entry.function && !entry.code && !entry.holder)
        return refuse(config, value, err,
                      "this entry would accept everything; give it a cause, file, function, code or holder");
    if (entry.cause && !report_is_cause(entry.cause))
        return refuse(config, value_first(value) ? value_get(value, "cause") : value, err,
                      "there is no cause named '%s'; `caulk explain` lists them", entry.cause);
    if (entry.file) entry.file = tidy_pattern(&config->arena, entry.file);
    entry.code = secrets_without(&config->arena, entry.code, secrets_hide_in_source); /* as a report quotes it */
    (void)vec_add(&config->entries, entry);
    return 0;
}

static int read_table(struct config *config, const struct value *table, struct err *err)
{
    if (table->kind != VALUE_TABLE) return refuse(config, table, err, "tool.caulk must be a table: write [tool.caulk]");
    value_each (item, table) {
        bool is_option = str_starts(item->key, "fail") || str_starts(item->key, "max");
        if (!str_is(item->key, "accept"))
            return refuse(config, item, err, "unknown key `%s`; [tool.caulk] takes only `accept`%s", item->key,
                          is_option ? ", and the gate is set by --fail-on and --max-peak" : "");
        if (item->kind != VALUE_ARRAY && read_entry(config, item, err)) return -EINVAL;
        value_each (entry, item->kind == VALUE_ARRAY ? item : NULL)
            if (read_entry(config, entry, err)) return -EINVAL;
    }
    return 0;
}

int config_parse(struct config *out, const char *text, const char *name, struct err *err)
{
    struct value *root;
    int result = toml_parse(&out->arena, text, name, &root, err);
    const struct value *table = value_get(value_get(root, "tool"), "caulk");
    if (!table) return strstr(text, "tool.caulk") ? result : 0;
    out->path = arena_printf(&out->arena, "%s", name);
    return result ? result : read_table(out, table, err);
}

static int check_utf8(const struct text *text, const char *path, struct err *err)
{
    uint32_t c;
    for (size_t at = 0, line = 1, size; at < text->count; at += size, line += c == '\n')
        if (!(size = utf8_decode(text->at + at, &c)) || !c)
            return err_set(err, -EILSEQ, "%s:%zu: TOML must be saved as UTF-8, not as UTF-16 or in a code page", path,
                           line);
    return 0;
}

static int load_file(struct config *out, const char *path, struct err *err)
{
    struct text text = {0};
    int result = file_read(path, LARGEST_FILE, &text, err);
    if (!result) result = check_utf8(&text, path, err);
    if (!result) result = config_parse(out, text_str(&text), path, err);
    text_free(&text);
    if (!out->path) return result;
    const char *folder = arena_copy(&out->arena, path, (size_t)(str_after_last(path, '/') - path));
    out->folder = places_resolve(&out->arena, folder, ".");
    return result;
}

int config_load(struct config *out, const char *path, struct err *err)
{
    *out = (struct config){0};
    if (path) return load_file(out, path, err);
    struct arena *arena = &out->arena;
    for (const char *folder = places_resolve(arena, NULL, "."); folder; folder = places_parent(arena, folder)) {
        path = places_join(arena, folder, "pyproject.toml");
        int result = access(path, R_OK) ? 0 : load_file(out, path, err);
        if (result || out->path || places_is_repository(arena, folder)) return result;
    }
    return 0;
}

void config_free(struct config *config)
{
    vec_free(&config->entries);
    arena_free(&config->arena);
}
