#include "card/library/cudnn_real.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "base/util.h"
#include "card/library/machine.h"

/* From this version on, cuDNN has no engines for a card older than that. */
enum { NEWER_VERSION = 91100, NEWER_CAPABILITY = 75 };
enum { MOST_NOTES = 32 };

static struct {
    int (*create)(int type, void **out);
    int (*set)(void *twin, int name, int type, int64_t count, const void *values);
    int (*get)(void *twin, int name, int type, int64_t room, int64_t *count, void *values);
    int (*finalize)(void *twin), (*destroy)(void *twin);
} cudnn;
static void *device;
static _Thread_local int depth;

#define INSIDE(call) (depth++, leave(call))

static int leave(int status)
{
    depth--;
    return status;
}

bool real_is_calling(void)
{
    return depth > 0;
}

int real_set(void *twin, enum attribute name, int type, int64_t count, const void *values)
{
    return INSIDE(cudnn.set(twin, (int)name, type, count, values));
}

int real_get(void *twin, enum attribute name, int type, int64_t room, int64_t *count, void *values)
{
    return INSIDE(cudnn.get(twin, (int)name, type, room, count, values));
}

int real_finalize(void *twin)
{
    return INSIDE(cudnn.finalize(twin));
}

int real_destroy(void *twin)
{
    return twin ? INSIDE(cudnn.destroy(twin)) : 0;
}

static void *create(int type)
{
    void *twin;
    return INSIDE(cudnn.create(type, &twin)) ? NULL : twin;
}

/* The clocks are assumed. They and the name changed no choice among those that were tried. */
static void describe_card(char *json, size_t size)
{
    const struct card *card = machine_card();
    const struct card_architecture *kind = card->architecture;
    snprintf(json, size,
             "{\"deviceVer\":%u,\"multiProcessorCount\":%u,\"totalGlobalMem\":%" PRIu64 ",\"maxThreadsPerSM\":%u,"
             "\"maxCtasPerSM\":%u,\"maxSharedMemoryPerBlockOptin\":%u,\"reservedSharedMemoryPerBlock\":%u,"
             "\"l2CacheSize\":%u,\"maxSharedMemoryPerBlock\":49152,\"oversizedSharedMemoryPerBlock\":0,\"warpSize\":32,"
             "\"maxThreadsPerBlock\":1024,\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,"
             "\"maxBlockSize\":[1024,1024,64],\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,"
             "\"smClockRateKHz\":1500000,\"memClockRateKHz\":1500000,\"pciDeviceId\":0,\"cudaDeviceId\":0,"
             "\"isTccDriver\":0,\"driverVer\":13000,\"deviceName\":\"%s\"}",
             card->capability * 10, card->sms, card->bytes, kind->threads_per_sm, kind->blocks_per_sm,
             kind->kib_per_block << 10, card->capability >= 80 ? 1024U : 0, kind->l2_mib << 20, card->title);
}

static void load(void)
{
    void *library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
    size_t (*version)(void) = NULL;
    if (library) *(void **)&version = dlsym(library, "cudnnGetVersion");
    if (!version || (version() >= NEWER_VERSION && machine_card()->capability < NEWER_CAPABILITY)) return;
    *(void **)&cudnn.create = dlsym(library, "cudnnBackendCreateDescriptor");
    *(void **)&cudnn.set = dlsym(library, "cudnnBackendSetAttribute");
    *(void **)&cudnn.get = dlsym(library, "cudnnBackendGetAttribute");
    *(void **)&cudnn.finalize = dlsym(library, "cudnnBackendFinalize");
    *(void **)&cudnn.destroy = dlsym(library, "cudnnBackendDestroyDescriptor");
    char json[1024];
    describe_card(json, sizeof json);
    void *described = create(DEVICE_PROPERTIES);
    if (described && !real_set(described, DEVICE_JSON, TYPE_CHAR, (int64_t)strlen(json) + 1, json) &&
        !real_finalize(described))
        device = described;
}

void *real_create(int type)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (real_is_calling()) return create(type);
    pthread_once(&once, load);
    return device ? create(type) : NULL;
}

static bool read_engine(void *config, struct engine *out)
{
    void *engine = create(ENGINE);
    int notes[MOST_NOTES];
    int64_t count = 0;
    bool is_read = engine && !real_get(config, CONFIG_WORKSPACE, TYPE_INT64, 1, &count, &out->workspace) &&
                   !real_get(config, CONFIG_ENGINE, TYPE_DESCRIPTOR, 1, &count, (void *)&engine) &&
                   !real_get(engine, ENGINE_NUMERICAL_NOTES, TYPE_NOTE, MOST_NOTES, &count, notes);
    for (int64_t i = 0; is_read && i < count && i < MOST_NOTES; i++)
        out->notes |= 1U << (unsigned)notes[i] % MOST_NOTES;
    real_destroy(engine);
    return is_read;
}

bool real_choose(void *graph, int mode, engines *out)
{
    void *heuristic = create(HEURISTIC);
    VEC(void *) configs = {0};
    int64_t count = 0;
    bool has_answered = heuristic && !real_set(heuristic, HEURISTIC_GRAPH, TYPE_DESCRIPTOR, 1, (void *)&graph) &&
                        !real_set(heuristic, HEURISTIC_MODE, TYPE_MODE, 1, &mode) &&
                        !real_set(heuristic, HEURISTIC_DEVICE, TYPE_DESCRIPTOR, 1, (void *)&device) &&
                        !real_finalize(heuristic) &&
                        !real_get(heuristic, HEURISTIC_RESULTS, TYPE_DESCRIPTOR, 0, &count, NULL);
    for (int64_t i = 0; has_answered && i < count; i++) has_answered = vec_add(&configs, create(ENGINE_CONFIG));
    if (has_answered && count)
        has_answered = !real_get(heuristic, HEURISTIC_RESULTS, TYPE_DESCRIPTOR, count, &count, (void *)configs.at);
    for (size_t i = 0; i < configs.count; i++) {
        struct engine engine = {.rank = (int64_t)out->count, .is_from_cudnn = true};
        if (has_answered && (int64_t)i < count && read_engine(configs.at[i], &engine)) (void)vec_add(out, engine);
        real_destroy(configs.at[i]);
    }
    vec_free(&configs);
    real_destroy(heuristic);
    return has_answered;
}
