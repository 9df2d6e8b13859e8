#include "capture/run/intent.h"

#include "base/util.h"
#include "capture/core/lock.h"

#define CONTIGUOUS_BYTES "_ZN2at6detail30computeStorageNbytesContiguousEN3c108ArrayRefIlEEmm"
#define EMPTY                                                                                                          \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optional" \
    "INS1_12MemoryFormatEE"
#define EMPTY_STRIDED                                                                                                  \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"

/* Only there is the place of a returned Tensor an ordinary first argument. */
#ifdef __x86_64__
enum { CAN_PASS_ON_TENSORS = true };
#else
enum { CAN_PASS_ON_TENSORS = false };
#endif

struct array_ref {
    const int64_t *at;
    size_t count;
};

static struct {
    size_t (*contiguous_bytes)(struct array_ref, size_t, size_t);
    void *(*empty)(void *, struct array_ref, void *, uint64_t, int8_t, uint16_t);
    void *(*empty_strided)(void *, struct array_ref, struct array_ref, void *, uint64_t, int8_t);
    int (*begin_capture)(void *, int);
    int (*end_capture)(void *, void *);
} real;

static THREAD_LOCAL struct dimensions latest;
static THREAD_LOCAL uint8_t latest_width;
static atomic_uint graphs_begun, graphs_ended;

static void note_sizes(struct array_ref sizes, size_t width)
{
    latest.rank = sizes.count <= MAX_RANK ? (uint8_t)sizes.count : 0;
    for (unsigned i = 0; i < latest.rank; i++) latest.sizes[i] = sizes.at[i];
    latest_width = (uint8_t)width;
}

/* Also for a tensor that is made empty and then resized, as many operators' results are. */
static size_t hook_contiguous_bytes(struct array_ref sizes, size_t width, size_t offset)
{
    note_sizes(sizes, width);
    return real.contiguous_bytes(sizes, width, offset);
}

static void *hook_empty(void *result, struct array_ref sizes, void *allocator, uint64_t keys, int8_t dtype,
                        uint16_t format)
{
    latest.dtype = (uint8_t)dtype;
    return real.empty(result, sizes, allocator, keys, dtype, format);
}

static void *hook_empty_strided(void *result, struct array_ref sizes, struct array_ref strides, void *allocator,
                                uint64_t keys, int8_t dtype)
{
    latest.dtype = (uint8_t)dtype;
    note_sizes(sizes, 0);
    return real.empty_strided(result, sizes, strides, allocator, keys, dtype);
}

static int hook_begin_capture(void *stream, int mode)
{
    int error = real.begin_capture(stream, mode);
    graphs_begun += !error;
    return error;
}

static int hook_end_capture(void *stream, void *graph)
{
    graphs_ended += intent_is_graph();
    return real.end_capture(stream, graph);
}

#define PATCH(library, symbol, name, is_possible)                                                                      \
    got_patch_for(library, symbol, (void *)&real.name, (is_possible) ? (got_function *)hook_##name : NULL)

void intent_hook(got_undo *patches)
{
    static const char *const libraries[] = {"libtorch", NULL};
    struct got_patch all[] = {
        PATCH("libtorch_cpu.so", CONTIGUOUS_BYTES, contiguous_bytes, true),
        PATCH("libtorch_cpu.so", EMPTY, empty, CAN_PASS_ON_TENSORS),
        PATCH("libtorch_cpu.so", EMPTY_STRIDED, empty_strided, CAN_PASS_ON_TENSORS),
        PATCH("libtorch_cuda.so", "cudaStreamBeginCapture", begin_capture, true),
        PATCH("libtorch_cuda.so", "cudaStreamEndCapture", end_capture, true),
    };
    graphs_begun = graphs_ended = 0;
    got_apply(all, COUNT_OF(all), libraries, patches);
}

struct dimensions intent_dimensions(uint64_t bytes)
{
    /* A device's allocator rounds a request up, and hands out a larger block whole where little of it would be left. */
    const uint64_t slack = bytes > 1 << 20 ? 2 << 20 : 512;
    struct dimensions dimensions = latest;
    unsigned width = latest_width ? latest_width : dtype_width(latest.dtype);
    if (!CAN_PASS_ON_TENSORS || width != dtype_width(latest.dtype)) dimensions.dtype = DTYPE_UNKNOWN;
    uint64_t needed = dimensions_elements(&dimensions) * width;
    return needed && needed <= bytes && bytes - needed < slack ? dimensions : (struct dimensions){0};
}

bool intent_is_graph(void)
{
    return graphs_begun != graphs_ended;
}

uint64_t intent_graphs(void)
{
    return graphs_begun;
}
