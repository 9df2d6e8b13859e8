#include "cli/config.h"

#include <errno.h>
#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/path.h"
#include "base/secrets.h"
#include "base/size.h"
#include "base/util.h"
#include "base/value.h"
#include "cli/child.h"
#include "report/report.h"

static int add_entry(struct config *config, const struct value *in, struct err *err)
{
    const char *size = value_string(in, "max-size", NULL), *code = value_string(in, "code", NULL);
    struct config_entry entry = {
        .cause = value_string(in, "cause", NULL),
        .file = value_string(in, "file", NULL),
        .function = value_string(in, "function", NULL),
        .code = secrets_without(&config->arena, code, secrets_hide_in_source), /* as a report quotes it */
        .holder = value_string(in, "holder", NULL),
        .reason = value_string(in, "reason", NULL),
        .line = (size_t)value_number(in, "line", 0),
    };
    struct err cause;
    if (size && size_parse(size, &entry.max_size, &cause))
        return err_set(err, -EINVAL, "%s:%s: %s", config->path, value_string(in, "max-size line", ""), cause.message);
    if (entry.cause && !report_is_cause(entry.cause))
        return err_set(err, -EINVAL, "%s:%s: there is no cause named '%s'; `caulk explain` lists them", config->path,
                       value_string(in, "cause line", ""), entry.cause);
    (void)vec_add(&config->entries, entry);
    return 0;
}

static int load_file(struct config *out, const char *path, struct err *err)
{
    struct value *entries = NULL;
    int result = child_read_document(&out->arena, "config", path, &entries, err);
    if (result || !entries) return result;
    out->path = path;
    const char *folder = arena_copy(&out->arena, path, (size_t)(str_after_last(path, '/') - path));
    out->folder = path_resolve(&out->arena, folder, ".");
    value_each (entry, entries)
        if (!result) result = add_entry(out, entry, err);
    return result;
}

/* Most projects' files never name caulk, and then Python need not start. One in UTF-16 has to be refused. */
static bool may_have_table(struct arena *arena, const char *path)
{
    if (access(path, R_OK)) return false;
    struct text text = folders_get_file(arena, path, MB);
    return text.failed || strlen(text.at) < text.count || strstr(text.at, "caulk");
}

int config_load(struct config *out, const char *path, struct err *err)
{
    *out = (struct config){0};
    if (path) return load_file(out, path, err);
    struct arena *arena = &out->arena;
    for (const char *folder = path_resolve(arena, NULL, "."); folder; folder = path_parent(arena, folder)) {
        path = path_join(arena, folder, "pyproject.toml");
        int result = may_have_table(arena, path) ? load_file(out, path, err) : 0;
        if (result || out->path || path_is_repository(arena, folder)) return result;
    }
    return 0;
}

void config_free(struct config *config)
{
    vec_free(&config->entries);
    arena_free(&config->arena);
}
