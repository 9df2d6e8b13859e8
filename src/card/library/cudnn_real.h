/* cudnn_real.h: asks the program's own cuDNN which engines it would choose on this card, and what workspace they need.
 *
 * A recent cuDNN, such as 9.10, answers that without a device, given a description of one. So each descriptor that says
 * what to compute has a twin in the real library. */
#ifndef CAULK_CARD_CUDNN_REAL_H
#define CAULK_CARD_CUDNN_REAL_H

#include "base/vec.h"
#include "card/library/api.h"

enum { TYPE_INT64 = 3, TYPE_MODE = 8, TYPE_NOTE = 11, TYPE_DESCRIPTOR = 15, TYPE_CHAR = 24 };
enum { ENGINE = 2, ENGINE_CONFIG = 3, HEURISTIC = 4, DEVICE_PROPERTIES = 38 };

enum attribute {
    HEURISTIC_MODE = 200,
    HEURISTIC_GRAPH = 201,
    HEURISTIC_RESULTS = 202,
    HEURISTIC_DEVICE = 204,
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
    GRAPH_HANDLE = 800,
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
    DEVICE_JSON = 2702,
    ATTENTION_BACKWARD_QUERY = 2851,
};

struct engine {
    uint64_t workspace;
    uint32_t notes; /* a bit for each numerical note, by which PyTorch rules out TF32 or what is not deterministic */
    int64_t rank;   /* 0 for the first choice */
    bool is_from_cudnn;
};

typedef VEC(struct engine) engines;

/* NULL if this cuDNN cannot answer without a device. */
void *real_create(int type);
int real_set(void *twin, enum attribute name, int type, int64_t count, const void *values);
int real_get(void *twin, enum attribute name, int type, int64_t room, int64_t *count, void *values);
int real_finalize(void *twin);
int real_destroy(void *twin);
/* Whether this thread is inside one of these. cuDNN's parts call each other by the names that this library exports. */
bool real_is_calling(void);

/* Adds the engines for the twin of an operation graph, the best first. False if cuDNN failed. */
bool real_choose(void *graph, int mode, engines *out);

#endif
