#include "capture/schedule/loops.h"

#include "base/util.h"
#include "capture/core/tuning.h"

static int common_depth(const struct last_stack *before, struct py_stack now)
{
    int depth = 0;
    while (depth < before->depth && depth < now.depth && before->places[depth].code == now.places[depth].code &&
           before->places[depth].offset == now.places[depth].offset)
        depth++;
    return depth;
}

/* Most allocations are made deep in a model, where no frame has any more to say. */
static void remember(const struct loops *loops, struct last_stack *last, struct py_stack now, int common)
{
    enum { ALL_KNOWN = TRAIT_USER | TRAIT_MODEL };
    for (int d = common; d < now.depth; d++) {
        unsigned above = last->traits[d];
        unsigned own = (above & ALL_KNOWN) == ALL_KNOWN ? 0 : loops->traits(loops->context, now.places[d].code);
        if (own & TRAIT_STARTS_PROCESS) above &= TRAIT_USER;
        last->traits[d + 1] = (uint8_t)(above | (above & TRAIT_MODEL ? own & TRAIT_USER : own));
        last->places[d] = now.places[d];
    }
    last->depth = now.depth;
}

/* Whether the first frame that differs went backwards. The same stack twice counts as a loop inside its last frame. */
static bool has_turned(const struct last_stack *before, struct py_stack now, int common)
{
    if (common == before->depth || common == now.depth) return before->depth == now.depth;
    struct py_place was = before->places[common], is = now.places[common];
    /* One call that reaches different functions in turn, as an event loop does: any fixed order of them will serve. */
    return was.code != is.code ? (uintptr_t)is.code < (uintptr_t)was.code : is.offset < was.offset;
}

static uint64_t name_of(struct py_stack stack, int depth)
{
    uint64_t name = (uint64_t)depth;
    for (int d = 0; d < depth; d++)
        name = name * 1000003 + (uintptr_t)stack.places[d].code + (uint64_t)stack.places[d].offset;
    return hash_mix(name, depth < stack.depth ? (uintptr_t)stack.places[depth].code : 0);
}

/* Outer loops turn seldom, so the deepest makes way first. */
static size_t stalest(const struct loops *loops)
{
    const struct loop *found = loops->at + (loops->followed == loops->at);
    for (const struct loop *loop = loops->at; loop < loops->at + MAX_LOOPS; loop++)
        if (loop != loops->followed &&
            (loop->depth > found->depth || (loop->depth == found->depth && loop->last_turn < found->last_turn)))
            found = loop;
    return (size_t)(found - loops->at);
}

static size_t position_of(struct loops *loops, uint64_t name, int depth, enum loop_kind kind)
{
    size_t at = 0;
    for (; at < MAX_LOOPS && loops->names[at]; at++)
        if (loops->names[at] == name) return at;
    if (at == MAX_LOOPS) at = stalest(loops);
    loops->names[at] = name;
    loops->at[at] = (struct loop){.depth = depth, .kind = kind};
    return at;
}

static bool takes_over(const struct loop *loop, const struct loop *followed)
{
    if (loop->kind == LOOP_IN_MODEL && loop->burst < MORE_THAN_LAYERS) return false;
    bool is_sure = loop->kind == LOOP_OF_CALLS || loop->turns >= TURNS_TO_FOLLOW;
    if (!followed) return is_sure;
    if (loop->kind > followed->kind && (followed->kind != LOOP_REPEAT || followed->turns < SURE_REPEATS))
        return is_sure;
    if (loop->kind >= followed->kind) {
        if (loop->depth < followed->depth && loop->turns >= TURNS_TO_TAKE_OVER) return true;
        /* A few calls to warm up. */
        if (loop->kind == LOOP_OF_CALLS && followed->turns < TURNS_TO_TAKE_OVER && loop->burst > followed->turns)
            return true;
    }
    /* The followed loop has ended, or waits for this one far longer than it ever did. */
    return loop->burst > 32 + 8 * loop->longest_burst;
}

static void end_bursts(struct loops *loops, const struct loop *turned)
{
    for (uint64_t left = loops->bursting; left; left &= left - 1) {
        int at = __builtin_ctzll(left);
        struct loop *other = &loops->at[at];
        /* The followed loop's own burst goes on: it may turn out to be a part of each turn of another. */
        if (other == turned || (other->depth <= turned->depth && turned != loops->followed)) continue;
        if (other->depth > turned->depth || other->kind < turned->kind)
            other->longest_burst = max_u64(other->longest_burst, other->burst);
        other->burst = 0;
        loops->bursting &= ~(UINT64_C(1) << at);
    }
}

static struct loop_turn count_turn(struct loops *loops, uint64_t name, struct py_stack stack, int depth,
                                   enum loop_kind kind)
{
    size_t at = position_of(loops, hash_mix(name, kind), depth, kind);
    struct loop *turned = &loops->at[at];
    turned->turns++;
    turned->burst++;
    turned->last_turn = ++loops->all_turns;
    turned->offset = depth < stack.depth ? stack.places[depth].offset : 0;
    loops->bursting |= UINT64_C(1) << at;
    if (turned != loops->followed && takes_over(turned, loops->followed)) loops->followed = turned;
    end_bursts(loops, turned);
    return (struct loop_turn){turned == loops->followed ? loops->names[at] : 0, turned->turns, kind != LOOP_PLAIN};
}

/* One operator may allocate several times, so a short streak is still the start of the same call. */
static bool begins_again(const struct loops *loops, struct call_start *start, struct py_place innermost)
{
    bool is_alike = innermost.code == start->innermost.code && innermost.offset == start->innermost.offset &&
                    loops->fingerprint() == start->fingerprint;
    start->streak = is_alike ? start->streak + 1 : 0;
    return start->streak == 1 || start->streak > ALLOCATIONS_OF_AN_OPERATOR;
}

/* For a stack that is in a model's call at the same place as the one before. */
static struct loop_turn observe_in_model(struct loops *loops, struct last_stack *last, struct py_stack stack,
                                         int common, bool turns)
{
    if (begins_again(loops, &last->start, stack.places[stack.depth - 1])) {
        int model = 0;
        while (!(last->traits[model + 1] & TRAIT_MODEL)) model++;
        return count_turn(loops, name_of(stack, model), stack, model, LOOP_REPEAT);
    }
    bool has_better = loops->followed && loops->followed->kind >= LOOP_REPEAT;
    if (!turns || has_better || last->traits[stack.depth] & TRAIT_GENERATES) return (struct loop_turn){0};
    return count_turn(loops, name_of(stack, common), stack, common, LOOP_IN_MODEL);
}

/* A frame may have several loops. The turn has called the model if it jumps back over that call. */
static bool spans_call(struct model_call call, struct py_stack stack, int depth)
{
    if (!call.place.code || call.depth != depth || depth == stack.depth) return false;
    return call.place.code != stack.places[depth].code || call.place.offset >= stack.places[depth].offset;
}

/* Such as a request that a server's cache has answered. */
static bool skips_call(const struct loops *loops, uint64_t name, struct py_stack stack, int depth)
{
    return loops->followed && loops->names[loops->followed - loops->at] == hash_mix(name, LOOP_OF_CALLS) &&
           depth < stack.depth && loops->followed->offset == stack.places[depth].offset;
}

static uint64_t key_of(struct py_place place)
{
    return hash_mix((uintptr_t)place.code, (uint64_t)place.offset);
}

static void note_place(struct loops *loops, struct py_stack stack, bool is_deep)
{
    enum { NEVER_DEEP = 1 };
    if (!stack.depth || stack.depth == PY_STACK_DEPTH) return;
    uint64_t key = key_of(stack.places[stack.depth - 1]), *known = &loops->deep_places[key % LOOPS_PLACES];
    if (*known != NEVER_DEEP) *known = is_deep ? key : NEVER_DEEP;
}

bool loops_pass_over(struct loops *loops, struct py_stack innermost)
{
    struct last_stack *last = &loops->last_stacks[innermost.thread % LOOPS_THREADS];
    if (!innermost.depth || !loops->followed || loops->followed->kind < LOOP_REPEAT ||
        !(last->traits[last->depth] & TRAIT_MODEL))
        return false;
    uint64_t key = key_of(innermost.places[0]);
    if (loops->deep_places[key % LOOPS_PLACES] != key || ++last->unread > MOST_UNREAD_STACKS) return false;
    last->start.streak = 0;
    return true;
}

struct loop_turn loops_observe(struct loops *loops, struct py_stack stack)
{
    struct last_stack *last = &loops->last_stacks[stack.thread % LOOPS_THREADS];
    if (stack.depth < 0 || last->depth < 0) __builtin_unreachable();
    int common = common_depth(last, stack), next = common + (common < stack.depth);
    bool turns = has_turned(last, stack, common), was_in_model = last->traits[last->depth] & TRAIT_MODEL;
    struct py_place left = common < last->depth ? last->places[common] : (struct py_place){0};
    if (was_in_model || common < last->call.depth)
        last->call = (struct model_call){common, was_in_model || last->call.place.code ? left : (struct py_place){0}};
    remember(loops, last, stack, common);
    last->unread = 0;

    unsigned all = last->traits[stack.depth], above = last->traits[next];
    bool stays_in_model = was_in_model && above & TRAIT_MODEL;
    note_place(loops, stack, stays_in_model);
    /* A loop that builds a model and then calls it turns into the building of the next. */
    bool only_builds = all & TRAIT_BUILDS && !(turns && !(all & TRAIT_MODEL) && spans_call(last->call, stack, common));
    if (!(all & TRAIT_USER) || only_builds) return (struct loop_turn){0};
    if (stays_in_model) return observe_in_model(loops, last, stack, common, turns);
    if (all & TRAIT_MODEL) {
        loops->has_seen_model = true;
        last->start = (struct call_start){stack.places[stack.depth - 1], loops->fingerprint(), 1};
    }
    if (!turns) return (struct loop_turn){0};

    /* A turn from one task to another is not that of a loop inside the second. */
    uint64_t name = name_of(stack, common) + (left.code && left.code != stack.places[common].code);
    bool calls_model = spans_call(last->call, stack, common) || skips_call(loops, name, stack, common);
    if (calls_model) last->call.place.code = NULL;
    if (!calls_model && above & TRAIT_SETS_UP) return (struct loop_turn){0};
    return count_turn(loops, name, stack, common, calls_model ? LOOP_OF_CALLS : LOOP_PLAIN);
}
