/* steps.c: the steps are found from the stacks that recur.
 *
 * Each stack proposes a loop, whose turns run from one of its appearances to the next. A loop counts if its turns of
 * even length hold most of the history's work. Layers repeat just as steps do, and their memory rises, so a loop whose
 * turns stay inside one pass (see struct stack) is used only if there is no other, and is marked as such.
 *
 * Positions here count allocations, not events. */
#include "snapshot/steps.h"

#include <stdlib.h>

#include "base/util.h"

enum { ENTRY_LENGTH = 16 }; /* allocations before a loop that count as leading into it */

struct appearance {
    uint32_t stack, position;
};

struct loop {
    size_t first, count; /* its stack's appearances */
    size_t turns;
    uint32_t start; /* position */
    bool is_one_pass;
};

struct search {
    const struct life *lives; /* those born in the history, by position */
    size_t count;
    /* Running counts over the positions before each one: of temporaries, and of exits from a pass. */
    uint32_t *freed, *exits;
    struct appearance *appearances; /* by stack, then position */
    VEC(uint32_t) starts, lengths;  /* of the turns of the loop being examined */
    VEC(struct loop) loops;
    struct arena arena;
};

static int by_stack(const void *left, const void *right)
{
    const struct appearance *a = left, *b = right;
    return a->stack != b->stack ? ORDER(a->stack, b->stack) : ORDER(a->position, b->position);
}

static int by_value(const void *left, const void *right)
{
    return ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

static int real_steps_then_fewest_turns(const void *left, const void *right)
{
    const struct loop *a = left, *b = right;
    if (a->is_one_pass != b->is_one_pass) return ORDER(a->is_one_pass, b->is_one_pass);
    return a->turns != b->turns ? ORDER(a->turns, b->turns) : ORDER(a->start, b->start);
}

static void index_allocations(struct search *search, const struct stack *stacks)
{
    search->freed = arena_alloc(&search->arena, search->count + 1, sizeof *search->freed);
    search->exits = arena_alloc(&search->arena, search->count + 1, sizeof *search->exits);
    search->appearances = arena_alloc(&search->arena, search->count, sizeof *search->appearances);
    for (uint32_t i = 0; i < search->count; i++) {
        const struct life *life = &search->lives[i];
        uint64_t pass = stacks[life->stack].pass;
        bool stays = pass && (i + 1 == search->count || pass == stacks[life[1].stack].pass);
        search->freed[i + 1] = search->freed[i] + (life->died != NEVER);
        search->exits[i + 1] = search->exits[i] + !stays;
        search->appearances[i] = (struct appearance){life->stack, i};
    }
    qsort(search->appearances, search->count, sizeof *search->appearances, by_stack);
}

/* One call often allocates several times, so an unbroken run of a stack starts one turn. Where a single run is all
 * there is, the loop has only that line, and a turn starts whenever the first size comes again. */
static void find_turns(struct search *search, const struct loop *loop)
{
    const struct appearance *at = search->appearances + loop->first;
    bool is_one_run = at[loop->count - 1].position - at[0].position == loop->count - 1;
    search->starts.count = 0;
    for (size_t i = 0; i < loop->count; i++) {
        bool starts_turn = is_one_run ? search->lives[at[i].position].bytes == search->lives[at[0].position].bytes
                                      : i == 0 || at[i].position != at[i - 1].position + 1;
        if (starts_turn) vec_add(&search->starts, at[i].position);
    }
}

static uint32_t median_length(struct search *search)
{
    search->lengths.count = 0;
    for (size_t i = 1; i < search->starts.count; i++)
        vec_add(&search->lengths, search->starts.at[i] - search->starts.at[i - 1]);
    vec_sort(&search->lengths, by_value);
    return search->lengths.at[search->lengths.count / 2];
}

static void examine(struct search *search, struct loop loop)
{
    find_turns(search, &loop);
    loop.turns = search->starts.count;
    if (loop.turns < 2) return;
    size_t usual = median_length(search), allocations = 0, temporaries = 0, leaving = 0, end = 0;
    for (size_t i = 0; i < loop.turns; i++) {
        size_t start = search->starts.at[i];
        bool is_last = i + 1 == loop.turns;
        end = is_last ? min_u64(start + usual, search->count) : search->starts.at[i + 1];
        leaving += !is_last && search->exits[end] > search->exits[start];
        if (!is_last && (end - start > 2 * usual || 2 * (end - start) < usual)) continue;
        allocations += end - start;
        temporaries += search->freed[end] - search->freed[start];
    }
    /* Temporaries are the measure of work, because setting up allocates much and frees little. A loop that frees
     * nothing can be told from setting up only by never ending. */
    bool does_the_work = 2 * temporaries > search->freed[search->count];
    if (!does_the_work && !(2 * allocations > search->count && end == search->count)) return;
    loop.start = search->starts.at[0];
    loop.is_one_pass = 4 * leaving < 3 * (loop.turns - 1);
    vec_add(&search->loops, loop);
}

/* Among real steps, the number of turns that most stacks agree on, give or take the one that a cut costs. That passes
 * over what happens only every so many steps. Inside a pass, the outermost loop. */
static const struct loop *choose(struct search *search)
{
    vec_sort(&search->loops, real_steps_then_fewest_turns);
    const struct loop *loops = search->loops.at, *best = loops;
    size_t best_votes = 0;
    for (size_t i = 0, end = 0; i < search->loops.count && !loops[i].is_one_pass; i++) {
        while (end < search->loops.count && !loops[end].is_one_pass && loops[end].turns <= loops[i].turns + 1) end++;
        if (end - i <= best_votes) continue;
        best_votes = end - i;
        best = &loops[i];
    }
    return best;
}

/* Whether the same pass ran a line just before the loop that it never runs again, such as an embedding before the
 * layers. Then the pass itself ran once. */
static bool is_entered_once(const struct search *search, const struct loop *loop)
{
    for (size_t at = loop->start; at > excess(loop->start, ENTRY_LENGTH); at--) {
        if (search->exits[at] > search->exits[at - 1]) break;
        size_t later = loop->start;
        while (later < search->count && search->lives[later].stack != search->lives[at - 1].stack) later++;
        if (later == search->count) return true;
    }
    return false;
}

struct steps steps_find(const struct snapshot *snapshot, const life_list *lives, const struct stack *stacks)
{
    struct steps steps = {0};
    struct search search = {.lives = lives->at, .count = snapshot->actions[ACTION_ALLOC]};
    if (!search.count) return steps;
    while (!search.lives->born) search.lives++;
    index_allocations(&search, stacks);
    for (size_t first = 0, end = 0; first < search.count; first = end) {
        uint32_t stack = search.appearances[first].stack;
        while (end < search.count && search.appearances[end].stack == stack) end++;
        if (stack >= STACK_FIRST_REAL) examine(&search, (struct loop){.first = first, .count = end - first});
    }
    if (search.loops.count) {
        const struct loop *loop = choose(&search);
        find_turns(&search, loop);
        steps.is_one_pass = loop->is_one_pass;
        if (loop->is_one_pass && is_entered_once(&search, loop)) search.starts.count = 1;
        vec_each (start, &search.starts) vec_add(&steps.starts, search.lives[*start].born - 1);
    }
    vec_free(&search.starts);
    vec_free(&search.lengths);
    vec_free(&search.loops);
    arena_free(&search.arena);
    return steps;
}
