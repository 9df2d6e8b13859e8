#include "report/peak_facts.h"

#include <math.h>

#include "base/units.h"
#include "base/util.h"
#include "base/vec.h"
#include "diagnose/moment.h"

/* Wrappers make a path long, and its end says the most. */
static const char *short_path(struct arena *arena, const char *path)
{
    enum { LONGEST = 30 };
    const char *tail = strlen(path) > LONGEST ? strchr(path + strlen(path) - LONGEST, '.') : NULL;
    return tail ? arena_printf(arena, "…%s", tail + 1) : path;
}

const char *peak_facts_tensor(struct arena *arena, const struct tensor *tensor)
{
    struct text text = {0};
    text_put(&text, tensor->shape.text ? tensor->shape.text : "a block");
    if (tensor->op) text_printf(&text, " from %s()", tensor->op);
    if (tensor->module)
        text_printf(&text, " %s %s", tensor->category <= CATEGORY_STATE ? "of" : "in",
                    short_path(arena, tensor->module));
    if (tensor->at) text_printf(&text, ", at %s", tensor->at);
    return arena_take(arena, &text);
}

static const char *card_at_failure(struct arena *arena, const struct peak *peak)
{
    const struct room *room = &peak->room;
    uint64_t held = room->allocated + room->cached;
    return arena_printf(arena, "%s: %s of tensors, %s cached%s, %s free, %s beyond PyTorch's allocator",
                        BYTES(room->total), BYTES(room->allocated), BYTES(room->cached),
                        peak->moment.graphs ? " or in CUDA graphs' pools" : "", BYTES(excess(room->limit, held)),
                        BYTES(room->total - room->limit));
}

static const char *shortfall(struct arena *arena, const struct peak *peak)
{
    if (!peak->room.missing) return NULL;
    return arena_printf(arena, "%s for this request%s, and more for the rest of the step", BYTES(peak->room.missing),
                        peak->room.cached >= peak->room.missing ? " (no cached piece is large enough)" : "");
}

static const char *headroom(struct arena *arena, const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct room *room = &peak->room;
    return arena_printf(arena, "%s on %s: tensors peaked at %s %s, of %s that PyTorch can use%s", BYTES(room->headroom),
                        peak->device, BYTES(room->allocated), moment_when(arena, d), BYTES(room->limit),
                        peak->moment.graphs ? "; CUDA graphs' pools keep a part of that" : "");
}

static const char *varying_batch(struct arena *arena, const struct peak *peak)
{
    const struct batch *batch = &peak->batch;
    const char *outlook =
        peak->moment.requested ? "A batch of this size or more will fail again."
        : batch->growth_to_fail > 0 && batch->growth_to_fail < 10
            ? arena_printf(arena, "One that is about %.0f%% larger will fail.", ceil(100 * batch->growth_to_fail))
            : "A longer one needs more, and a long enough one will fail.";
    return arena_printf(arena, "the peak depends on the data: step %s's input was %s, and step %s's only %s. %s",
                        COUNT(peak->moment.step), batch->shape.text, COUNT(batch->shorter_step), batch->shorter.text,
                        outlook);
}

struct passage peak_facts_of_fit(struct arena *arena, const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    struct passage facts = {0};
    if (!peak->moment.requested && peak->room.limit) passage_add(&facts, "headroom", headroom(arena, d));
    if (peak->batch.varies) passage_add(&facts, "batch", varying_batch(arena, peak));
    return facts;
}

struct passage peak_facts(struct arena *arena, const struct diagnosis *d, bool is_brief)
{
    const struct peak *peak = &d->peak;
    struct passage facts = {0}, more = peak_facts_of_fit(arena, d);
    const struct tensor *request = &peak->request;
    if (request->shape.text || request->op || request->module)
        passage_add(&facts, "request", peak_facts_tensor(arena, request));
    if (peak->moment.requested && peak->room.limit) {
        passage_add(&facts, "card", card_at_failure(arena, peak));
        passage_add(&facts, "missing", shortfall(arena, peak));
    }
    vec_each (line, &more) passage_add(&facts, line->label, line->text);
    if (!is_brief && !peak->batch.varies && peak->batch.shape.text && peak->moment.phase != PHASE_OPTIMIZER)
        passage_add(&facts, "batch", arena_printf(arena, "the model's input was %s", peak->batch.shape.text));
    return facts;
}
