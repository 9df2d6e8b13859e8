/* snapshot.c: from a file to its analysis. */
#include "snapshot/snapshot.h"

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "snapshot/analysis.h"
#include "snapshot/pickle.h"

bool snapshot_is_pickle(const void *start, size_t size)
{
    const unsigned char *bytes = start;
    return size >= 2 && bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5;
}

static int read_model(struct snap_model *model, const char *path, struct err *err)
{
    struct text file = {0};
    struct pickle *pickle = NULL;
    struct err cause;
    int result = file_read(path, PICKLE_MAX_BYTES, &file, err);
    if (result) goto out;
    result = pickle_parse(&pickle, file.at, file.count, &cause);
    if (!result) result = snap_model_read(model, pickle, &cause);
    if (result) err_set(err, result, "%s: %s", path, cause.message);
out:
    pickle_free(pickle);
    text_free(&file);
    return result;
}

static void analyse(struct snap_analysis *analysis, const struct snap_model *model)
{
    snap_find_lives(analysis);
    snap_find_reserve(analysis);
    snap_find_oom(analysis, model);
    snap_find_lines(analysis, model);
    snap_find_steps(analysis, model);
    snap_find_growth(analysis, model);
}

/* A device on which no loop was seen must not cast doubt on the one that does the work. */
static int concern(const struct snap_growth *growth)
{
    if (growth->verdict == SNAP_GROWING) return 3;
    if (growth->rises.count) return 2;
    return growth->verdict == SNAP_STEADY;
}

static bool is_worse(const struct snap_analysis *a, const struct snap_analysis *b)
{
    if (concern(&a->growth) != concern(&b->growth)) return concern(&a->growth) > concern(&b->growth);
    if (a->growth.per_step != b->growth.per_step) return a->growth.per_step > b->growth.per_step;
    return a->actions[SNAP_ALLOC] > b->actions[SNAP_ALLOC];
}

static void list_blind_spots(struct snapshot *snapshot)
{
    bool lacks_history = !snapshot->devices.count, starts_late = false;
    vec_each (analysis, &snapshot->devices) {
        lacks_history |= !snap_has_history(analysis);
        starts_late |= snap_has_history(analysis) && analysis->levels.at[0];
    }
    vec_add(&snapshot->blind_spots, "a snapshot records where memory was allocated, not what holds it");
    vec_add(&snapshot->blind_spots, "a snapshot omits host memory and GPU memory outside PyTorch's allocator");
    if (lacks_history) vec_add(&snapshot->blind_spots, "no history of allocations, so no peak and no growth");
    if (starts_late) vec_add(&snapshot->blind_spots, "the history begins late, so an earlier peak would not show");
    if (snapshot->model.sites.count == SNAP_FIRST_REAL)
        vec_add(&snapshot->blind_spots, "no Python stacks were recorded, so no line can be named");
}

int snapshot_load(struct snapshot **out, const char *path, struct err *err)
{
    struct snapshot *snapshot = mem_grow(NULL, 0, sizeof *snapshot);
    int result = read_model(&snapshot->model, path, err);
    if (result) {
        snapshot_free(snapshot);
        return result;
    }
    for (size_t i = 0; i < snapshot->model.devices.count; i++) {
        const struct snap_device *device = &snapshot->model.devices.at[i];
        if (device->segments.count || device->events.count)
            vec_add(&snapshot->devices, (struct snap_analysis){.index = i, .device = device});
    }
    vec_each (analysis, &snapshot->devices) {
        analyse(analysis, &snapshot->model);
        if (!snapshot->worst || is_worse(analysis, snapshot->worst)) snapshot->worst = analysis;
    }
    list_blind_spots(snapshot);
    *out = snapshot;
    return 0;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot) return;
    vec_each (analysis, &snapshot->devices) {
        vec_free(&analysis->lives);
        vec_free(&analysis->levels);
        vec_free(&analysis->lines);
        vec_free(&analysis->steps.starts);
        vec_free(&analysis->growth.rises);
    }
    vec_free(&snapshot->devices);
    vec_free(&snapshot->blind_spots);
    snap_model_free(&snapshot->model);
    mem_release(snapshot, sizeof *snapshot);
}
