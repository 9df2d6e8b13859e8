/* cudnn_graphs.c: cuDNN's backend interface, through which PyTorch runs convolutions and attention.
 *
 * Descriptors nest: tensors in operations, those in a graph, that in an engine, and so on up to a plan. Here each one
 * copies what it needs from those given to it. The engines for a graph come from the real cuDNN where that can answer,
 * and else from a model. */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "card/library/cudnn_real.h"
#include "card/library/errors.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"
#include "card/library/workspaces.h"

enum { PLAN = 5, KNOB_CHOICE = 7, KNOB_INFO = 8, VARIANT_PACK = 16, KERNEL_CACHE = 34 };
enum { FORWARD_OPERATION = 10, FILTER_OPERATION = 11, DATA_OPERATION = 12, MATMUL_OPERATION = 19 };
enum { ATTENTION_OPERATION = 41, ATTENTION_BACKWARD_OPERATION = 43 };
enum { FALLBACK_MODE = 2, USES_TENSOR_CORES = 1 };

struct work {
    enum { OTHER, CONVOLUTION, ATTENTION, ATTENTION_BACKWARD } kind;
    struct convolution convolution;
    uint64_t query_items;
};

struct descriptor {
    const void *self; /* tells it from one of the real cuDNN's own */
    int type;
    void *twin; /* NULL where there is no use for one, or cuDNN has rejected it or a part of it */
    struct tensor tensor;
    struct work work;
    struct engine engine;
    /* Of a heuristic. */
    int mode;
    void *graph_twin;
    engines offers;
};

static bool is_real(const struct descriptor *descriptor)
{
    return descriptor->self != descriptor;
}

static bool says_what_to_compute(int type)
{
    static const int others[] = {ENGINE,       ENGINE_CONFIG, HEURISTIC,        PLAN, KNOB_INFO, KNOB_CHOICE,
                                 VARIANT_PACK, KERNEL_CACHE,  DEVICE_PROPERTIES};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (type == others[i]) return false;
    return true;
}

EXPORT int cudnnBackendCreateDescriptor(int type, struct descriptor **out)
{
    if (real_is_calling()) return (*out = real_create(type)) ? 0 : CUDNN_NOT_SUPPORTED;
    *out = machine_object(sizeof **out);
    **out = (struct descriptor){*out, type, says_what_to_compute(type) ? real_create(type) : NULL};
    struct work *work = &(*out)->work;
    if (type == FORWARD_OPERATION || type == DATA_OPERATION || type == FILTER_OPERATION) work->kind = CONVOLUTION;
    if (type == ATTENTION_OPERATION) work->kind = ATTENTION;
    if (type == ATTENTION_BACKWARD_OPERATION) work->kind = ATTENTION_BACKWARD;
    return 0;
}

EXPORT int cudnnBackendDestroyDescriptor(struct descriptor *self)
{
    if (!self) return 0;
    if (is_real(self)) return real_destroy(self);
    real_destroy(self->twin);
    vec_free(&self->offers);
    free(self);
    return 0;
}

static void lose_twin(struct descriptor *self)
{
    real_destroy(self->twin);
    self->twin = NULL;
}

static void tell_twin(struct descriptor *self, enum attribute name, int type, int64_t count, const void *values)
{
    VEC(void *) twins = {0};
    bool is_whole = true;
    for (int64_t i = 0; type == TYPE_DESCRIPTOR && is_whole && i < count; i++) {
        void *twin = ((struct descriptor *const *)values)[i]->twin;
        is_whole = twin && vec_add(&twins, twin);
    }
    if (!is_whole || real_set(self->twin, name, type, count, twins.at ? (void *)twins.at : values)) lose_twin(self);
    vec_free(&twins);
}

static struct work work_of_graph(struct descriptor *const *operations, int64_t count)
{
    int products = 0;
    for (int64_t i = 0; i < count; i++) {
        if (operations[i]->work.kind) return operations[i]->work;
        products += operations[i]->type == MATMUL_OPERATION;
    }
    /* Attention may be spelled out as its products. The frontend then adds the backward pass's buffers itself. */
    return (struct work){products > 1 ? ATTENTION : OTHER};
}

static struct engine modelled_engine(const struct work *work)
{
    if (work->kind == CONVOLUTION && convolution_has_tensor_cores(&work->convolution))
        return (struct engine){convolution_workspace(&work->convolution), USES_TENSOR_CORES};
    /* The query's gradient is summed in float32. */
    return (struct engine){work->kind == ATTENTION_BACKWARD ? work->query_items * sizeof(float) : 0};
}

EXPORT int cudnnBackendSetAttribute(struct descriptor *self, enum attribute name, int type, int64_t count,
                                    const void *values)
{
    if (is_real(self)) return real_set(self, name, type, count, values);
    if (self->twin && name != GRAPH_HANDLE) tell_twin(self, name, type, count, values);
    struct descriptor *const *given = (struct descriptor *const *)values;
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
    case HEURISTIC_MODE:
        self->mode = *(const int *)values;
        break;
    case HEURISTIC_GRAPH:
    case ENGINE_GRAPH:
        self->work = given[0]->work;
        self->engine = modelled_engine(&self->work);
        self->graph_twin = given[0]->twin;
        break;
    case CONFIG_ENGINE:
    case PLAN_CONFIG:
        self->work = given[0]->work;
        self->engine = given[0]->engine;
        break;
    default:
        break;
    }
    return 0;
}

static void choose_engines(struct descriptor *self)
{
    bool has_answered = self->graph_twin && real_choose(self->graph_twin, self->mode, &self->offers);
    bool is_convolution = self->work.kind == CONVOLUTION;
    /* Given no engine for a convolution, PyTorch asks again in the fallback mode. */
    if (self->offers.count || (has_answered && is_convolution && self->mode != FALLBACK_MODE)) return;
    (void)vec_add(&self->offers, self->engine);
    /* For when that workspace does not fit, or TF32 is forbidden. */
    if (is_convolution) (void)vec_add(&self->offers, (struct engine){.rank = 1});
}

EXPORT int cudnnBackendFinalize(struct descriptor *self)
{
    if (is_real(self)) return real_finalize(self);
    if (self->twin && real_finalize(self->twin)) lose_twin(self);
    if (self->type == HEURISTIC) choose_engines(self);
    return 0;
}

static void give_engine(struct descriptor *to, const struct work *work, struct engine engine)
{
    to->work = *work;
    to->engine = engine;
}

EXPORT int cudnnBackendGetAttribute(struct descriptor *self, enum attribute name, int type, int64_t room,
                                    int64_t *count, void *values)
{
    if (is_real(self)) return real_get(self, name, type, room, count, values);
    struct descriptor **filled = (struct descriptor **)values;
    size_t found = 1, wanted = values ? (size_t)room : 0;
    switch (name) {
    case HEURISTIC_RESULTS:
        found = wanted ? min_u64(wanted, self->offers.count) : self->offers.count;
        for (size_t i = 0; wanted && i < found; i++) give_engine(filled[i], &self->work, self->offers.at[i]);
        break;
    case CONFIG_ENGINE:
    case PLAN_CONFIG:
        if (wanted) give_engine(filled[0], &self->work, self->engine);
        break;
    case GRAPH_ENGINE_COUNT:
    case ENGINE_INDEX:
        if (wanted) *(int64_t *)values = name == ENGINE_INDEX ? self->engine.rank : 1;
        break;
    case CONFIG_WORKSPACE:
    case PLAN_WORKSPACE:
        if (wanted) *(uint64_t *)values = self->engine.workspace;
        break;
    case CONFIG_SHARED_MEMORY:
        if (wanted) *(int32_t *)values = 0;
        break;
    case ENGINE_NUMERICAL_NOTES:
        found = 0;
        for (uint32_t notes = self->engine.notes; notes; notes &= notes - 1, found++)
            if (found < wanted) ((int *)values)[found] = __builtin_ctz(notes);
        break;
    case CONFIG_KNOBS:
    case ENGINE_KNOBS:
    case ENGINE_BEHAVIOUR_NOTES:
        found = 0;
        break;
    case TENSOR_SIZES:
        found = (size_t)self->tensor.rank;
        if (wanted) memcpy(values, self->tensor.sizes, min_u64(found, wanted) * sizeof(int64_t));
        break;
    default: {
        char call[64];
        snprintf(call, sizeof call, "attribute %d of cudnnBackendGetAttribute", name);
        return unsupported(call, CUDNN_NOT_SUPPORTED);
    }
    }
    if (count) *count = (int64_t)found;
    return 0;
}

EXPORT int cudnnGetExecutionPlanWorkspaceSize(SKIP1, const struct descriptor *plan, SKIP1, size_t *size)
{
    *size = plan->engine.workspace;
    return 0;
}

EXPORT int cudnnBackendExecute(SKIP1, const struct descriptor *plan)
{
    if (plan->work.kind && !plan->engine.is_from_cudnn)
        ledger_note_workspace(plan->work.kind == CONVOLUTION ? CARD_CONVOLUTION : CARD_ATTENTION,
                              plan->engine.workspace);
    /* The later choices are slower, so that cudnn.benchmark agrees with the heuristics. */
    for (int64_t i = 0; i < plan->engine.rank; i++) machine_tick();
    return machine_launch() ? CUDNN_NO_MEMORY : 0;
}
