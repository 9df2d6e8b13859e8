#include "cli/dashboards/dashboards.h"

#include <unistd.h>

#include "base/err.h"
#include "base/folders.h"
#include "base/path.h"
#include "base/seconds.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/output_file.h"
#include "cli/runs.h"
#include "report/dashboards/gauges.h"

#define PROMETHEUS_SUFFIX ".prom"
/* As in caulk_log.py: the latest figures, and a mark that a tracker has had a run open. */
#define READING_FILE "log.reading"
#define FOUND_FILE "%s/log.%s"

static const char *const trackers[TRACKER_COUNT] = {"tensorboard", "mlflow", "wandb"};

static int add_trackers(struct dashboards *dashboards, const char *list)
{
    do {
        size_t length = strcspn(list, ","), i = 0;
        while (i < TRACKER_COUNT && (strlen(trackers[i]) != length || strncasecmp(list, trackers[i], length) != 0)) i++;
        if (i == TRACKER_COUNT)
            return cli_fail("--log-to takes tensorboard, mlflow or wandb, not '%.*s'", (int)length, list);
        dashboards->logs_to[i] = true;
        list += length;
    } while (*list++);
    return 0;
}

/* The file is replaced, so it is its folder that must be writable. */
static int check_prometheus(const char *path)
{
    if (str_is(path, "-")) return 0;
    if (!str_ends(path, PROMETHEUS_SUFFIX))
        return cli_fail("--prometheus takes the file to write, and the node exporter reads only *" PROMETHEUS_SUFFIX
                        ", not %s",
                        path);
    struct arena arena = {0};
    struct err err;
    int result = output_check(path, &err);
    if (!result && access(arena_printf(&arena, "%.*s.", (int)(str_after_last(path, '/') - path), path), W_OK))
        result = err_errno(&err, "cannot replace %s", path);
    arena_free(&arena);
    return result ? cli_fail("%s", err.message) : 0;
}

int dashboards_prepare(struct dashboards *dashboards, const struct arguments *arguments)
{
    *dashboards = (struct dashboards){arguments_get(arguments, "--prometheus")};
    vec_each (given, &arguments->options)
        if (str_is(given->name, "--log-to") && add_trackers(dashboards, given->value)) return EXIT_TROUBLE;
    return dashboards->prometheus_path ? check_prometheus(dashboards->prometheus_path) : 0;
}

static bool has_tracker(const struct dashboards *dashboards)
{
    for (size_t i = 0; i < TRACKER_COUNT; i++)
        if (dashboards->logs_to[i]) return true;
    return false;
}

bool dashboards_are_on(const struct dashboards *dashboards)
{
    return dashboards->prometheus_path || has_tracker(dashboards);
}

int dashboards_open(const struct dashboards *dashboards, const char *folder, struct err *err)
{
    struct arena arena = {0};
    struct text names = {0};
    unlink(path_join(&arena, folder, READING_FILE));
    for (size_t i = 0; i < TRACKER_COUNT; i++) {
        unlink(arena_printf(&arena, FOUND_FILE, folder, trackers[i]));
        if (dashboards->logs_to[i]) text_printf(&names, "%s\n", trackers[i]);
    }
    int result = names.count ? folders_replace_file(path_join(&arena, folder, LOG_REQUEST_FILE), &names, err) : 0;
    text_free(&names);
    arena_free(&arena);
    return result;
}

/* Two jobs on one node have two files, whose names therefore tell their series apart. */
static int write_prometheus(struct gauges *gauges, const char *path, struct err *err)
{
    const char *file = str_after_last(path, '/');
    bool is_stdout = str_is(path, "-");
    const char *name = is_stdout ? "caulk" : arena_copy(&gauges->arena, file, strlen(file) - strlen(PROMETHEUS_SUFFIX));
    struct text text = {0};
    gauges_prometheus(gauges, name, seconds_on(CLOCK_REALTIME), &text);
    int result = is_stdout ? output_write(path, &text, err) : folders_replace_file(path, &text, err);
    text_free(&text);
    return result;
}

static int write_reading(struct gauges *gauges, const char *folder, struct err *err)
{
    struct text text = {0};
    gauges_reading(gauges, &text);
    int result = folders_replace_file(path_join(&gauges->arena, folder, READING_FILE), &text, err);
    text_free(&text);
    return result;
}

int dashboards_update(const struct dashboards *dashboards, const struct diagnosis *run, const char *folder,
                      struct err *err)
{
    if (!dashboards_are_on(dashboards)) return 0;
    struct gauges gauges = gauges_read(run);
    int logged = folder && gauges.steps && has_tracker(dashboards) ? write_reading(&gauges, folder, err) : 0;
    int written = dashboards->prometheus_path ? write_prometheus(&gauges, dashboards->prometheus_path, err) : 0;
    gauges_free(&gauges);
    return written ? written : logged;
}

void dashboards_close(const struct dashboards *dashboards, const char *folder)
{
    struct arena arena = {0};
    for (size_t i = 0; i < TRACKER_COUNT; i++)
        if (dashboards->logs_to[i] && access(arena_printf(&arena, FOUND_FILE, folder, trackers[i]), F_OK))
            cli_fail("nothing was logged to %s: the program had no run open there while caulk had figures",
                     trackers[i]);
    arena_free(&arena);
}
