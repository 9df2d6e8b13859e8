/* streams.c: streams, events, and the capture of graphs. All work is done as soon as it is queued.
 *
 * A graph holds no work, because no kernel runs. What matters of it is that PyTorch sees the capture, and keeps the
 * graph's memory in a pool of its own. */
#include <stdlib.h>

#include "base/vec.h"
#include "card/library/errors.h"
#include "card/library/lock.h"
#include "card/library/machine.h"
#include "card/library/pools.h"

#define MILLISECONDS_PER_TICK 0.5F

enum { NOT_CAPTURING, CAPTURING, INVALIDATED };
enum { LAST_DEFAULT_STREAM = 2, LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5, WITHOUT_TIMING = 2 };

/* Programs tie objects to a graph, to be destroyed with it. */
struct user_object {
    void *argument;
    void (*destroy)(void *);
    unsigned references;
};

struct graph {
    uint64_t id, ticks; /* at the start while it is captured, and then how many it holds */
    struct stream *origin;
    bool is_invalid;
    unsigned references; /* its own, and one for each instance */
    VEC(struct user_object *) objects;
};

struct stream {
    int priority, device;
    unsigned flags;
    uint64_t capture; /* the id of the last one that it took part in */
};

struct event {
    unsigned flags;
    bool is_recorded;
    uint64_t ticks, capture;
};

static VEC(struct graph *) captures; /* in progress */
static uint64_t last_capture;
static _Thread_local int capture_mode;

static bool is_default(const struct stream *stream)
{
    return (uintptr_t)stream <= LAST_DEFAULT_STREAM;
}

static struct graph *capture_numbered(uint64_t id)
{
    struct graph *found = NULL;
    if (!id) return NULL;
    tables_lock();
    vec_each (graph, &captures)
        if ((*graph)->id == id) found = *graph;
    tables_unlock();
    return found;
}

static struct graph *capture_of(const struct stream *stream)
{
    return is_default(stream) ? NULL : capture_numbered(stream->capture);
}

/* Nothing can wait for work that is only being captured. Trying spoils the capture. */
static int wait_for(struct graph *capture, int status)
{
    if (capture) capture->is_invalid = true;
    return runtime_status(capture ? status : 0);
}

EXPORT int cudaStreamCreateWithPriority(struct stream **out, unsigned flags, int priority)
{
    int status = machine_enter(machine_current());
    if (status) return runtime_status(status);
    if (priority > LEAST_PRIORITY) priority = LEAST_PRIORITY;
    *out = machine_object(sizeof **out);
    **out = (struct stream){priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : priority, machine_current(), flags};
    return 0;
}
ALSO(cudaStreamCreateWithPriority, cuStreamCreateWithPriority);

EXPORT int cudaStreamCreateWithFlags(struct stream **out, unsigned flags)
{
    return cudaStreamCreateWithPriority(out, flags, 0);
}
ALSO(cudaStreamCreateWithFlags, cuStreamCreate);

EXPORT int cudaStreamCreate(struct stream **out)
{
    return cudaStreamCreateWithPriority(out, 0, 0);
}

EXPORT int cudaStreamDestroy(struct stream *stream)
{
    if (is_default(stream)) return runtime_status(CUDA_INVALID_HANDLE);
    free(stream);
    return 0;
}
ALSO(cudaStreamDestroy, cuStreamDestroy_v2);

EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least) *least = LEAST_PRIORITY;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return 0;
}
ALSO(cudaDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange);

EXPORT int cudaStreamGetPriority(const struct stream *stream, int *priority)
{
    *priority = is_default(stream) ? 0 : stream->priority;
    return 0;
}

EXPORT int cudaStreamGetFlags(const struct stream *stream, unsigned *flags)
{
    *flags = is_default(stream) ? 0 : stream->flags;
    return 0;
}

EXPORT int cudaStreamGetDevice(const struct stream *stream, int *device)
{
    *device = is_default(stream) ? machine_current() : stream->device;
    return 0;
}

EXPORT int cudaStreamSynchronize(const struct stream *stream)
{
    pools_settle();
    return wait_for(capture_of(stream), CUDA_CAPTURE_UNSUPPORTED);
}
ALSO(cudaStreamSynchronize, cudaStreamQuery, cuStreamSynchronize, cuStreamQuery);

EXPORT int cudaDeviceSynchronize(void)
{
    int status = machine_enter(machine_current());
    pools_settle();
    tables_lock();
    vec_each (graph, &captures)
        if ((*graph)->origin->device == machine_current()) status = wait_for(*graph, CUDA_CAPTURE_UNSUPPORTED);
    tables_unlock();
    return runtime_status(status);
}
ALSO(cudaDeviceSynchronize, cuCtxSynchronize);

EXPORT int cudaLaunchHostFunc(const struct stream *stream, void (*function)(void *), void *argument)
{
    if (!capture_of(stream)) function(argument);
    return 0;
}
ALSO(cudaLaunchHostFunc, cuLaunchHostFunc);

EXPORT int cudaStreamAddCallback(struct stream *stream, void (*function)(void *, int, void *), void *argument)
{
    int status = wait_for(capture_of(stream), CUDA_CAPTURE_UNSUPPORTED);
    if (!status) function(stream, 0, argument);
    return status;
}

EXPORT int cudaEventCreateWithFlags(struct event **out, unsigned flags)
{
    int status = machine_enter(machine_current());
    if (status) return runtime_status(status);
    *out = machine_object(sizeof **out);
    (*out)->flags = flags;
    return 0;
}
ALSO(cudaEventCreateWithFlags, cuEventCreate);

EXPORT int cudaEventCreate(struct event **out)
{
    return cudaEventCreateWithFlags(out, 0);
}

EXPORT int cudaEventDestroy(struct event *event)
{
    free(event);
    return 0;
}
ALSO(cudaEventDestroy, cuEventDestroy_v2);

/* An external event is recorded by the graph when it runs, and takes no part in the capture. */
EXPORT int cudaEventRecordWithFlags(struct event *event, const struct stream *stream, unsigned is_external)
{
    if (!event) return runtime_status(CUDA_INVALID_HANDLE);
    *event =
        (struct event){event->flags, true, machine_ticks(), is_external || is_default(stream) ? 0 : stream->capture};
    return 0;
}

EXPORT int cudaEventRecord(struct event *event, const struct stream *stream)
{
    return cudaEventRecordWithFlags(event, stream, 0);
}
ALSO(cudaEventRecord, cuEventRecord);

EXPORT int cudaEventSynchronize(const struct event *event)
{
    return event ? wait_for(capture_numbered(event->capture), CUDA_CAPTURED_EVENT)
                 : runtime_status(CUDA_INVALID_HANDLE);
}
ALSO(cudaEventSynchronize, cudaEventQuery, cuEventSynchronize, cuEventQuery);

/* Never 0, because benchmarks divide by it. */
EXPORT int cudaEventElapsedTime(float *milliseconds, const struct event *start, const struct event *end)
{
    if (!start || !end || !start->is_recorded || !end->is_recorded || (start->flags | end->flags) & WITHOUT_TIMING)
        return runtime_status(CUDA_INVALID_HANDLE);
    *milliseconds = (float)((int64_t)(end->ticks - start->ticks) + 1) * MILLISECONDS_PER_TICK;
    return 0;
}
ALSO(cudaEventElapsedTime, cudaEventElapsedTime_v2, cuEventElapsedTime, cuEventElapsedTime_v2);

/* This is how a second stream joins a capture. */
EXPORT int cudaStreamWaitEvent(struct stream *stream, const struct event *event)
{
    if (!event) return runtime_status(CUDA_INVALID_HANDLE);
    if (!is_default(stream) && capture_numbered(event->capture)) stream->capture = event->capture;
    return 0;
}
ALSO(cudaStreamWaitEvent, cuStreamWaitEvent);

EXPORT int cudaThreadExchangeStreamCaptureMode(int *mode)
{
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

EXPORT int cudaStreamBeginCapture(struct stream *stream)
{
    if (is_default(stream)) return runtime_status(CUDA_CAPTURE_UNSUPPORTED);
    if (capture_of(stream)) return runtime_status(CUDA_ILLEGAL_STATE);
    struct graph *graph = machine_object(sizeof *graph);
    tables_lock();
    *graph = (struct graph){++last_capture, machine_ticks(), stream, .references = 1};
    stream->capture = graph->id;
    (void)vec_add(&captures, graph);
    tables_unlock();
    return 0;
}

EXPORT int cudaUserObjectCreate(struct user_object **out, void *argument, void (*destroy)(void *), unsigned references)
{
    *out = machine_object(sizeof **out);
    **out = (struct user_object){argument, destroy, references};
    return 0;
}

EXPORT int cudaUserObjectRelease(struct user_object *object, unsigned count)
{
    if (__atomic_sub_fetch(&object->references, count, __ATOMIC_ACQ_REL)) return 0;
    object->destroy(object->argument);
    free(object);
    return 0;
}

EXPORT int cudaGraphRetainUserObject(struct graph *graph, struct user_object *object, unsigned count, unsigned is_moved)
{
    if (!is_moved) __atomic_add_fetch(&object->references, count, __ATOMIC_RELAXED);
    while (count--) (void)vec_add(&graph->objects, object);
    return 0;
}

EXPORT int cudaGraphDestroy(struct graph *graph)
{
    if (!graph) return runtime_status(CUDA_INVALID_VALUE);
    if (__atomic_sub_fetch(&graph->references, 1, __ATOMIC_ACQ_REL)) return 0;
    vec_each (object, &graph->objects) cudaUserObjectRelease(*object, 1);
    vec_free(&graph->objects);
    free(graph);
    return 0;
}
ALSO(cudaGraphDestroy, cudaGraphExecDestroy);

EXPORT int cudaStreamEndCapture(struct stream *stream, struct graph **out)
{
    struct graph *graph = capture_of(stream);
    if (!graph || graph->origin != stream) return runtime_status(CUDA_ILLEGAL_STATE);
    tables_lock();
    vec_each (other, &captures)
        if (*other == graph) *other = captures.at[--captures.count];
    tables_unlock();
    graph->ticks = machine_ticks() - graph->ticks;
    *out = graph->is_invalid ? NULL : graph;
    if (!*out) cudaGraphDestroy(graph);
    return runtime_status(*out ? 0 : CUDA_CAPTURE_INVALIDATED);
}

EXPORT int cudaStreamGetCaptureInfo_v3(const struct stream *stream, int *state, uint64_t *id, struct graph **out,
                                       void **last_nodes, void **edges, size_t *node_count)
{
    struct graph *graph = capture_of(stream);
    *state = !graph ? NOT_CAPTURING : graph->is_invalid ? INVALIDATED : CAPTURING;
    if (id) *id = graph ? graph->id : 0;
    if (out) *out = graph;
    if (last_nodes) *last_nodes = NULL;
    if (edges) *edges = NULL;
    if (node_count) *node_count = 0;
    return 0;
}
ALSO(cudaStreamGetCaptureInfo_v3, cudaStreamGetCaptureInfo);

EXPORT int cudaStreamGetCaptureInfo_v2(const struct stream *stream, int *state, uint64_t *id, struct graph **out,
                                       void **last_nodes, size_t *node_count)
{
    return cudaStreamGetCaptureInfo_v3(stream, state, id, out, last_nodes, NULL, node_count);
}

EXPORT int cudaStreamIsCapturing(const struct stream *stream, int *state)
{
    return cudaStreamGetCaptureInfo_v3(stream, state, NULL, NULL, NULL, NULL, NULL);
}
ALSO(cudaStreamIsCapturing, cuStreamIsCapturing);

/* PyTorch asks only how many there are, to warn of an empty graph. */
EXPORT int cudaGraphGetNodes(const struct graph *graph, void **nodes, size_t *count)
{
    if (nodes) return runtime_status(unsupported("listing a graph's nodes with cudaGraphGetNodes", CUDA_NOT_SUPPORTED));
    *count = graph->ticks;
    return 0;
}

EXPORT int cudaGraphInstantiate(struct graph **instance, struct graph *graph)
{
    __atomic_add_fetch(&graph->references, 1, __ATOMIC_RELAXED);
    *instance = graph;
    return 0;
}
ALSO(cudaGraphInstantiate, cudaGraphInstantiateWithFlags);

EXPORT int cudaGraphLaunch(void)
{
    return runtime_status(machine_launch());
}
ALSO(cudaGraphLaunch, cudaGraphUpload);
