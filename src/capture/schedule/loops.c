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

/* The stack's depth if there is none. */
static int first_user(const struct loops *loops, const struct last_stack *before, struct py_stack now, int common)
{
    int depth = before->first_user;
    if (depth <= common && depth < now.depth && before->places[depth].code == now.places[depth].code) return depth;
    for (depth = 0; depth < now.depth && !loops->is_user(loops->context, now.places[depth].code);) depth++;
    return depth;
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

static size_t position_of(struct loops *loops, uint64_t name, int depth)
{
    size_t at = 0;
    for (; at < MAX_LOOPS && loops->names[at]; at++)
        if (loops->names[at] == name) return at;
    if (at == MAX_LOOPS) at = stalest(loops);
    loops->names[at] = name;
    loops->at[at] = (struct loop){.depth = depth};
    return at;
}

static bool takes_over(const struct loop *loop, const struct loop *followed)
{
    if (!followed) return loop->turns >= TURNS_TO_FOLLOW;
    if (loop->depth < followed->depth && loop->turns >= TURNS_TO_TAKE_OVER) return true;
    /* The followed loop has ended, or waits for this one far longer than it ever did. */
    return loop->burst > 32 + 8 * loop->longest_burst;
}

static void end_bursts(struct loops *loops, const struct loop *turned)
{
    for (uint64_t left = loops->bursting; left; left &= left - 1) {
        int at = __builtin_ctzll(left);
        struct loop *other = &loops->at[at];
        if (other->depth <= turned->depth && turned != loops->followed) continue;
        if (other->depth > turned->depth) other->longest_burst = max_u64(other->longest_burst, other->burst);
        other->burst = 0;
        loops->bursting &= ~(UINT64_C(1) << at);
    }
}

struct loop_turn loops_observe(struct loops *loops, struct py_stack stack)
{
    struct last_stack *before = &loops->last_stacks[stack.thread % LOOPS_THREADS];
    int common = common_depth(before, stack), user = first_user(loops, before, stack, common);
    if (user == stack.depth) return (struct loop_turn){0};
    bool turns = has_turned(before, stack, common);
    before->depth = stack.depth;
    before->first_user = (uint8_t)user;
    for (int d = common; d < stack.depth; d++) before->places[d] = stack.places[d];
    if (!turns) return (struct loop_turn){0};

    size_t at = position_of(loops, name_of(stack, common), common);
    struct loop *turned = &loops->at[at];
    turned->turns++;
    turned->burst++;
    turned->last_turn = ++loops->all_turns;
    loops->bursting |= UINT64_C(1) << at;
    if (turned != loops->followed && takes_over(turned, loops->followed)) loops->followed = turned;
    end_bursts(loops, turned);
    return (struct loop_turn){turned == loops->followed ? loops->names[at] : 0, turned->turns};
}
