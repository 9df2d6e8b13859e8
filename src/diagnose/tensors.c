#include "diagnose/tensors.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "diagnose/libraries.h"
#include "diagnose/modules.h"
#include "diagnose/moment.h"

enum { MAX_LARGEST = 20, MAX_OF_WEIGHTS = 8 };

struct tensor_shape tensors_shape(const struct evidence *e, uint64_t string)
{
    struct tensor_shape shape = {0};
    struct text text = {0};
    const char *at = trace_string(e->trace, string);
    while (isdigit((unsigned char)*at) && shape.rank < SHAPE_MAX_RANK) {
        char *end;
        uint64_t size = strtoull(at, &end, 10);
        text_printf(&text, "%s%llu", shape.rank ? " × " : "", (unsigned long long)size);
        shape.sizes[shape.rank++] = size;
        at = end + (*end == 'x');
    }
    if (shape.rank && *at == ' ') text_printf(&text, " %s", shape.dtype = say(e, "%s", at + 1));
    if (shape.rank) shape.text = arena_take(&e->out->arena, &text);
    return shape;
}

static double elements_of(const struct tensor_shape *shape)
{
    double elements = shape->rank != 0;
    for (size_t i = 0; i < shape->rank; i++) elements *= (double)shape->sizes[i];
    return elements;
}

const char *tensors_line(const struct evidence *e, const struct rec_part *part)
{
    struct library_line line = libraries_line(e, part->site);
    if (line.at.file) return line_name(&e->out->arena, line.name, line.at.line);
    return evidence_location(e, part->site).file ? evidence_where(e, part->site) : NULL;
}

static struct tensor tensor_of(const struct evidence *e, const struct rec_anatomy *anatomy, const struct rec_part *part)
{
    struct module_chain chain = modules_chain(e, anatomy, part, true);
    /* How a weight was allocated says nothing. */
    bool is_weight = part->category <= CATEGORY_STATE && chain.count;
    return (struct tensor){
        .bytes = part->largest,
        .count = part->largest_count,
        .shape = tensors_shape(e, part->shape),
        .category = (enum category)part->category,
        .op = part->op && !is_weight ? say(e, "%s", trace_string(e->trace, part->op)) : NULL,
        .module = chain.count ? say(e, "%s", vec_last(&chain)->path) : NULL,
        .at = is_weight ? NULL : tensors_line(e, part),
    };
}

static int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

/* Tensors that read the same come out equal. */
static int by_size(const void *a, const void *b)
{
    const struct tensor *x = a, *y = b;
    int order = x->bytes != y->bytes ? ORDER(y->bytes, x->bytes) : ORDER(x->category, y->category);
    if (!order) order = compare_texts(x->module, y->module);
    if (!order) order = compare_texts(x->at, y->at);
    if (!order) order = compare_texts(x->op, y->op);
    return order ? order : compare_texts(x->shape.text, y->shape.text);
}

static int by_size_and_count(const void *a, const void *b)
{
    const struct tensor *x = a, *y = b;
    return x->bytes == y->bytes && x->count != y->count ? ORDER(y->count, x->count) : by_size(a, b);
}

static void merge_alike(struct tensors *all)
{
    vec_sort(all, by_size);
    size_t count = all->count;
    all->count = 0;
    for (const struct tensor *tensor = all->at; tensor < all->at + count; tensor++)
        if (all->count && !by_size(tensor, vec_last(all)))
            vec_last(all)->count += tensor->count;
        else
            all->at[all->count++] = *tensor;
}

static void list_largest(const struct evidence *e, const struct rec_anatomy *anatomy, struct tensors *largest)
{
    struct tensors all = {arena_alloc(e->arena, anatomy->parts, sizeof *all.at)};
    const struct rec_part *parts = trace_parts(e->trace, anatomy);
    for (const struct rec_part *part = parts; part < parts + anatomy->parts; part++)
        if (part->largest && part->category < CATEGORY_COUNT) all.at[all.count++] = tensor_of(e, anatomy, part);
    merge_alike(&all);
    vec_sort(&all, by_size_and_count);
    largest->at = arena_alloc(&e->out->arena, MAX_LARGEST, sizeof *largest->at);
    size_t of_weights = 0;
    vec_each (tensor, &all)
        if (largest->count < MAX_LARGEST && (tensor->category > CATEGORY_STATE || of_weights++ < MAX_OF_WEIGHTS))
            largest->at[largest->count++] = *tensor;
}

/* An epoch's last batch has fewer rows, and that is no sign that the data varies. */
static bool is_shorter(const struct tensor_shape *other, const struct tensor_shape *peak, bool came_first)
{
    if (other->rank != peak->rank || elements_of(other) >= elements_of(peak)) return false;
    /* Pictures with other channels are another model's input, such as a generator's noise. */
    if (peak->rank > 3 && other->sizes[1] != peak->sizes[1] && other->sizes[2] != peak->sizes[2]) return false;
    if (other->dtype && peak->dtype && !str_is(other->dtype, peak->dtype)) return false;
    return came_first || memcmp(other->sizes + 1, peak->sizes + 1, sizeof peak->sizes - sizeof *peak->sizes) != 0;
}

static void describe_batch(const struct evidence *e, const struct rec_anatomy *anatomy, struct peak *peak)
{
    struct batch *batch = &peak->batch;
    batch->shape = tensors_shape(e, anatomy->input);
    /* An evaluation's batch is not one of the training's. */
    if (moment_activity(e, anatomy) == ACTIVITY_EVALUATION && e->trace->backwards.count) return;
    bool is_first = true;
    vec_each (other, &e->trace->anatomies) {
        if (!other->input || other->kind != ANATOMY_STEP || other->device != anatomy->device ||
            other->clock != anatomy->clock || other->step == anatomy->step)
            continue;
        struct tensor_shape shape = tensors_shape(e, other->input);
        if (is_shorter(&shape, &batch->shape, is_first && other->step < anatomy->step) &&
            elements_of(&shape) > elements_of(&batch->shorter)) {
            batch->shorter = shape;
            batch->shorter_step = other->step;
        }
        is_first = false;
    }
    uint64_t scaling = excess(peak->parts[CATEGORY_ACTIVATIONS] + peak->parts[CATEGORY_TEMPORARIES] +
                                  peak->parts[CATEGORY_KV_CACHE] + anatomy->batch_bytes,
                              peak->roles[ROLE_CAST]);
    batch->varies =
        batch->shorter.rank && anatomy->phase != PHASE_OPTIMIZER && EXCEEDS(scaling, SMALL_SHARE, anatomy->bytes);
    if (batch->varies && peak->room.headroom) batch->growth_to_fail = (double)peak->room.headroom / (double)scaling;
}

void tensors_describe(const struct evidence *e, const struct rec_anatomy *anatomy)
{
    struct peak *peak = &e->out->peak;
    list_largest(e, anatomy, &peak->largest);
    struct rec_part refused = {.site = anatomy->site,
                               .op = anatomy->requested_op,
                               .owner = anatomy->requested_owner,
                               .category = CATEGORY_TEMPORARIES,
                               .largest = anatomy->requested,
                               .largest_count = 1,
                               .shape = anatomy->requested_shape};
    if (anatomy->requested) peak->request = tensor_of(e, anatomy, &refused);
    struct module_chain chain = modules_chain(e, anatomy, &refused, true);
    vec_each (module, &chain)
        if (str_starts(module->type, "AutoencoderKL")) peak->autoencoder = say(e, "%s", module->path);
    const struct retention *r = evidence_census_of(e, anatomy);
    if (r) peak->saved_for_backward = r->subtree[0].unused_bytes;
    describe_batch(e, anatomy, peak);
}
