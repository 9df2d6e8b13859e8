#include "capture/ledger/loops.h"

#include "base/util.h"
#include "capture/core/watch.h"
#include "capture/ledger/sites.h"

enum { MAX_DEPTH = 96, MAX_THREADS = 8, TURNS_TO_FOLLOW = 4, TURNS_TO_TAKE_OVER = 8 };

struct stack {
    struct py_place places[MAX_DEPTH]; /* outermost first */
    int depth;
};

struct loop {
    uint64_t name, turns, last_turn;
    int depth;
    uint64_t burst, longest_burst; /* its turns since, and between, the turns of a loop around it */
};

static struct stack previous_stacks[MAX_THREADS];
static struct loop loops[MAX_LOOPS], *followed;
static uint64_t all_turns;

/* Keeps the outermost frames of a deep stack. False if none is the user's. */
static bool read_stack(struct py_frame *top, struct stack *stack)
{
    int depth = 0;
    for (struct py_frame *frame = top; frame; frame = py_frame_caller(frame)) depth++;
    stack->depth = depth < MAX_DEPTH ? depth : MAX_DEPTH;
    for (struct py_frame *frame = top; depth > 0; frame = py_frame_caller(frame))
        if (--depth < MAX_DEPTH) stack->places[depth] = py_frame_place(frame);
    for (int d = 0; d < stack->depth; d++)
        if (sites_is_user(stack->places[d].code)) return true;
    return false;
}

/* The depth of the frame that went backwards, or -1. The same stack twice counts as a loop inside its last frame. */
static int turned_depth(const struct stack *before, const struct stack *now)
{
    for (int d = 0; d < before->depth && d < now->depth; d++) {
        /* One call that reaches different functions in turn, as an event loop does: any fixed order of them will serve.
         */
        if (before->places[d].code != now->places[d].code) return now->places[d].code < before->places[d].code ? d : -1;
        if (before->places[d].offset != now->places[d].offset)
            return now->places[d].offset < before->places[d].offset ? d : -1;
    }
    return before->depth == now->depth ? now->depth : -1;
}

static struct loop *loop_at(const struct stack *stack, int depth)
{
    uint64_t name = hash_mix(depth, depth < stack->depth ? (uintptr_t)stack->places[depth].code : 0);
    for (int d = 0; d < depth; d++) name = hash_mix(name, (uintptr_t)stack->places[d].code + stack->places[d].offset);
    struct loop *stalest = followed == loops ? loops + 1 : loops;
    for (struct loop *loop = loops; loop < loops + MAX_LOOPS; loop++) {
        if (loop->name == name) return loop;
        /* Outer loops turn seldom, so the deepest makes way first. */
        if (loop != followed && stalest->name &&
            (!loop->name || loop->depth > stalest->depth ||
             (loop->depth == stalest->depth && loop->last_turn < stalest->last_turn)))
            stalest = loop;
    }
    *stalest = (struct loop){.name = name, .depth = depth};
    return stalest;
}

static bool takes_over(const struct loop *loop)
{
    if (!followed) return loop->turns >= TURNS_TO_FOLLOW;
    if (loop->depth < followed->depth && loop->turns >= TURNS_TO_TAKE_OVER) return true;
    /* The followed loop has ended, or waits for this one far longer than it ever did. */
    return loop->burst > 32 + 8 * loop->longest_burst;
}

bool loops_observe(struct py_frame *top, struct loop_turn *turn)
{
    static unsigned threads_seen;
    static THREAD_LOCAL unsigned thread;
    if (!thread) thread = ++threads_seen;
    struct stack now, *before = &previous_stacks[thread % MAX_THREADS];
    if (!read_stack(top, &now)) return false;
    int depth = turned_depth(before, &now);
    before->depth = now.depth;
    memcpy(before->places, now.places, (size_t)now.depth * sizeof *now.places);
    if (depth < 0) return false;

    struct loop *turned = loop_at(&now, depth);
    turned->turns++;
    turned->burst++;
    turned->last_turn = ++all_turns;
    if (turned != followed && takes_over(turned)) followed = turned;
    for (struct loop *other = loops; other < loops + MAX_LOOPS && other->name; other++) {
        if (other->depth <= depth && turned != followed) continue;
        if (other->depth > depth) other->longest_burst = max_u64(other->longest_burst, other->burst);
        other->burst = 0;
    }
    *turn = (struct loop_turn){turned->name, turned->turns};
    return turned == followed;
}

void loops_forget(void)
{
    memset(loops, 0, sizeof loops);
    memset(previous_stacks, 0, sizeof previous_stacks);
    followed = NULL;
}
