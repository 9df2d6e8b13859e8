/* cudnn_graphs.c: cuDNN's backend interface, through which PyTorch runs convolutions and attention.
 *
 * Descriptors nest: tensors in operations, those in a graph, that in an engine, and so on up to a plan. Here each one
 * copies what it needs from those given to it, so none refers to another. */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "card/library/errors.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"
#include "card/library/workspaces.h"

enum { FORWARD_OPERATION = 10, FILTER_OPERATION = 11, DATA_OPERATION = 12, MATMUL_OPERATION = 19 };
enum { ATTENTION_OPERATION = 41, ATTENTION_BACKWARD_OPERATION = 43 };

enum attribute {
    HEURISTIC_GRAPH = 201,
    HEURISTIC_RESULTS = 202,
    CONFIG_ENGINE = 300,
    CONFIG_KNOBS = 302,
    CONFIG_WORKSPACE = 303,
    CONFIG_SHARED_MEMORY = 304,
    PLAN_CONFIG = 401,
    PLAN_WORKSPACE = 402,
    FORWARD_FILTER = 703,
    FORWARD_INPUT = 704,
    FORWARD_OUTPUT = 705,
    DATA_FILTER = 709,
    DATA_INPUT = 710,
    DATA_OUTPUT = 711,
    FILTER_FILTER = 715,
    FILTER_INPUT = 716,
    FILTER_OUTPUT = 717,
    GRAPH_OPERATIONS = 801,
    GRAPH_ENGINE_COUNT = 802,
    TENSOR_TYPE = 901,
    TENSOR_SIZES = 902,
    TENSOR_STRIDES = 903,
    ENGINE_GRAPH = 1300,
    ENGINE_INDEX = 1301,
    ENGINE_KNOBS = 1302,
    ENGINE_NUMERICAL_NOTES = 1303,
    ENGINE_BEHAVIOUR_NOTES = 1305,
    ATTENTION_BACKWARD_QUERY = 2851,
};

/* PyTorch falls back on the second when the first one's workspace does not fit, or TF32 is forbidden. */
enum { PREFERRED_ENGINE, FRUGAL_ENGINE, ENGINES };
enum { NOTE_TENSOR_CORES = 0 };

struct descriptor {
    int type;
    struct tensor tensor;
    struct work {
        enum { OTHER, CONVOLUTION, ATTENTION, ATTENTION_BACKWARD } kind;
        struct convolution convolution;
        uint64_t query_items;
        int64_t engine;
    } work;
};

EXPORT int cudnnBackendCreateDescriptor(int type, struct descriptor **out)
{
    *out = machine_object(sizeof **out);
    (*out)->type = type;
    struct work *work = &(*out)->work;
    if (type == FORWARD_OPERATION || type == DATA_OPERATION || type == FILTER_OPERATION) work->kind = CONVOLUTION;
    if (type == DATA_OPERATION) work->convolution.pass = BACKWARD_DATA;
    if (type == FILTER_OPERATION) work->convolution.pass = BACKWARD_FILTER;
    if (type == ATTENTION_OPERATION) work->kind = ATTENTION;
    if (type == ATTENTION_BACKWARD_OPERATION) work->kind = ATTENTION_BACKWARD;
    return 0;
}

EXPORT int cudnnBackendDestroyDescriptor(struct descriptor *descriptor)
{
    free(descriptor);
    return 0;
}

EXPORT int cudnnBackendFinalize(const struct descriptor *descriptor)
{
    return descriptor ? 0 : CUDNN_BAD_PARAM;
}

static struct work work_of_graph(struct descriptor *const *operations, int64_t count)
{
    int products = 0;
    for (int64_t i = 0; i < count; i++) {
        if (operations[i]->work.kind) return operations[i]->work;
        products += operations[i]->type == MATMUL_OPERATION;
    }
    /* Attention may be spelled out as its matrix products. The frontend then adds the backward pass's buffers itself.
     */
    return (struct work){products > 1 ? ATTENTION : OTHER};
}

EXPORT int cudnnBackendSetAttribute(struct descriptor *self, enum attribute name, SKIP1, int64_t count,
                                    const void *values)
{
    struct descriptor *const *given = values;
    struct convolution *convolution = &self->work.convolution;
    switch (name) {
    case TENSOR_TYPE:
        self->tensor.type = *(const int *)values;
        break;
    case TENSOR_SIZES:
    case TENSOR_STRIDES:
        if (count < 0 || count > MOST_DIMENSIONS) return CUDNN_BAD_PARAM;
        self->tensor.rank = (int)count;
        memcpy(name == TENSOR_SIZES ? self->tensor.sizes : self->tensor.strides, values, (size_t)count * sizeof count);
        break;
    case FORWARD_INPUT:
    case DATA_INPUT:
    case FILTER_INPUT:
        convolution->input = given[0]->tensor;
        break;
    case FORWARD_FILTER:
    case DATA_FILTER:
    case FILTER_FILTER:
        convolution->filter = given[0]->tensor;
        break;
    case FORWARD_OUTPUT:
    case DATA_OUTPUT:
    case FILTER_OUTPUT:
        convolution->output = given[0]->tensor;
        break;
    case ATTENTION_BACKWARD_QUERY:
        self->work.query_items = tensor_items(&given[0]->tensor);
        break;
    case GRAPH_OPERATIONS:
        self->work = work_of_graph(given, count);
        break;
    case ENGINE_INDEX:
        self->work.engine = *(const int64_t *)values;
        break;
    case ENGINE_GRAPH: {
        int64_t engine = self->work.engine;
        self->work = given[0]->work;
        self->work.engine = engine;
        break;
    }
    case HEURISTIC_GRAPH:
    case CONFIG_ENGINE:
    case PLAN_CONFIG:
        self->work = given[0]->work;
        break;
    default:
        break; /* the others decide only what is computed */
    }
    return 0;
}

static uint64_t workspace_of(const struct work *work)
{
    if (work->kind == CONVOLUTION && work->engine == PREFERRED_ENGINE) return convolution_workspace(&work->convolution);
    /* The query's gradient is summed in float32. */
    return work->kind == ATTENTION_BACKWARD ? work->query_items * sizeof(float) : 0;
}

static int64_t engine_count(const struct work *work)
{
    return work->kind == CONVOLUTION ? ENGINES : 1;
}

EXPORT int cudnnBackendGetAttribute(const struct descriptor *self, enum attribute name, SKIP1, int64_t room,
                                    int64_t *count, void *values)
{
    const struct work *work = &self->work;
    struct descriptor **filled = values;
    int64_t found = 1;
    if (!values) room = 0;
    switch (name) {
    case HEURISTIC_RESULTS:
        found = room && room < engine_count(work) ? room : engine_count(work);
        for (int64_t i = 0; i < found && i < room; i++) {
            filled[i]->work = *work;
            filled[i]->work.engine = i;
        }
        break;
    case CONFIG_ENGINE:
    case PLAN_CONFIG:
        if (room) filled[0]->work = *work;
        break;
    case GRAPH_ENGINE_COUNT:
    case ENGINE_INDEX:
        if (room) *(int64_t *)values = name == ENGINE_INDEX ? work->engine : engine_count(work);
        break;
    case CONFIG_WORKSPACE:
    case PLAN_WORKSPACE:
        if (room) *(uint64_t *)values = workspace_of(work);
        break;
    case CONFIG_SHARED_MEMORY:
        if (room) *(int32_t *)values = 0;
        break;
    case ENGINE_NUMERICAL_NOTES:
        found = work->kind == CONVOLUTION && work->engine == PREFERRED_ENGINE &&
                convolution_has_tensor_cores(&work->convolution);
        if (room && found) *(int *)values = NOTE_TENSOR_CORES;
        break;
    case CONFIG_KNOBS:
    case ENGINE_KNOBS:
    case ENGINE_BEHAVIOUR_NOTES:
        found = 0;
        break;
    case TENSOR_SIZES:
        found = self->tensor.rank;
        if (room) memcpy(values, self->tensor.sizes, min_u64((uint64_t)found, (uint64_t)room) * sizeof found);
        break;
    default: {
        char call[64];
        snprintf(call, sizeof call, "attribute %d of cudnnBackendGetAttribute", name);
        return unsupported(call, CUDNN_NOT_SUPPORTED);
    }
    }
    if (count) *count = found;
    return 0;
}

EXPORT int cudnnGetExecutionPlanWorkspaceSize(SKIP1, const struct descriptor *plan, SKIP1, size_t *size)
{
    *size = workspace_of(&plan->work);
    return 0;
}

EXPORT int cudnnBackendExecute(SKIP1, const struct descriptor *plan)
{
    const struct work *work = &plan->work;
    if (work->kind)
        ledger_note_workspace(work->kind == CONVOLUTION ? CARD_CONVOLUTION : CARD_ATTENTION, workspace_of(work));
    /* Slower, so that cudnn.benchmark chooses as the heuristics do. */
    if (work->engine == FRUGAL_ENGINE) machine_tick();
    return machine_launch() ? CUDNN_NO_MEMORY : 0;
}
