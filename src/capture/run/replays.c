#include "capture/run/replays.h"

#include "base/util.h"
#include "capture/run/steps.h"

#define LIBRARY "libtorch_cuda.so"

static struct {
    int (*instantiate)(void **, void *, unsigned long long);
    int (*launch)(void *, void *);
} real;

static int hook_instantiate(void **executable, void *graph, unsigned long long flags)
{
    int error = real.instantiate(executable, graph, flags);
    struct capture *capture = error ? NULL : capture_enter();
    if (!capture) return error;
    struct replays *replays = &capture->replays;
    /* The address may be that of an earlier graph. */
    map_take(&replays->of_graph, (uintptr_t)*executable, &(uint64_t){0});
    if (replays->recorded) map_put(&replays->of_graph, (uintptr_t)*executable, replays->recorded);
    replays->recorded = 0;
    lock_release();
    return 0;
}

static int hook_launch(void *executable, void *stream)
{
    int error = real.launch(executable, stream);
    struct capture *capture = error ? NULL : capture_enter();
    if (!capture) return error;
    /* Inside a pass it is only a part of that. */
    uint64_t work = capture->running_passes ? 0 : map_get(&capture->replays.of_graph, (uintptr_t)executable);
    capture->replays.due |= (unsigned)work;
    lock_release();
    if (work) steps_request_catch_up();
    return 0;
}

void replays_hook(got_undo *patches)
{
    struct got_patch all[] = {
        got_patch_for(LIBRARY, "cudaGraphInstantiateWithFlags", (void *)&real.instantiate,
                      (got_function *)hook_instantiate),
        got_patch_for(LIBRARY, "cudaGraphLaunch", (void *)&real.launch, (got_function *)hook_launch),
    };
    if (real.instantiate && real.launch) got_apply(all, COUNT_OF(all), (const char *[]){LIBRARY, NULL}, patches);
}
