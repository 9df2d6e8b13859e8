#include "fit/planner.h"

#include <math.h>

#include "base/util.h"

#define PRICE_OF_HARM 10.0    /* more than any choice costs in time */
#define PRICE_OF_A_MOVE 0.05  /* so that none is made for nothing */
#define LEAST_SHORTFALL 1.05  /* a run that died needed at least this much of the room, for all that it could show */
#define PRICE_IN_BYTES 0.0005 /* for the last resort: the share of the peak that a unit of price must save */
enum { HARM_OF_A_DOUBT = 1, HARM_OF_A_CHANGE = 4 };

static struct plan plan_of(const struct choice *choice)
{
    struct plan plan = {0};
    for (size_t i = 0; i < choice->count; i++) {
        plan.turns[choice->moves[i]->knob] = choice->moves[i]->turn;
        plan.turns[KNOB_ACCUMULATION] += choice->moves[i]->accumulates;
    }
    return plan;
}

static double move_price(const struct move *move)
{
    const struct knob_row *row = knob_row(move->knob);
    unsigned harm = row->harm                                                                 ? row->harm
                    : move->training < TRAINING_UNPROVEN                                      ? 0
                    : move->training == TRAINING_UNPROVEN || move->knob == KNOB_CHECKPOINTING ? HARM_OF_A_DOUBT
                                                                                              : HARM_OF_A_CHANGE;
    return PRICE_OF_HARM * harm + PRICE_OF_A_MOVE + row->cost * fmax(1, -log2(move->turn));
}

double choice_price(const struct choice *choice)
{
    double price = 0;
    for (size_t i = 0; i < choice->count; i++) price += move_price(choice->moves[i]);
    return price;
}

uint64_t planner_predict(const struct planner *planner, const struct choice *choice)
{
    struct plan to = plan_of(choice);
    uint64_t peak = 0;
    vec_each (lesson, &planner->lessons) {
        struct plan from = plan_of(&lesson->choice);
        if (lesson->kind == LESSON_TOO_LARGE) peak = max_u64(peak, load_predict(&lesson->load, &from, &to));
    }
    return peak;
}

/* Whether `b` turns every knob that `a` does; with `as_far`, at least as far. */
static bool is_within(const struct choice *a, const struct choice *b, bool as_far)
{
    struct plan x = plan_of(a), y = plan_of(b);
    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        if (knob != KNOB_ACCUMULATION && x.turns[knob] && (!y.turns[knob] || (as_far && y.turns[knob] > x.turns[knob])))
            return false;
    return true;
}

static bool is_known(const struct planner *planner, const struct choice *choice)
{
    vec_each (lesson, &planner->lessons) {
        const struct choice *tried = &lesson->choice;
        bool is_same = tried->count == choice->count &&
                       !memcmp((const void *)tried->moves, (const void *)choice->moves, tried->count * sizeof(void *));
        bool adds_up_less = plan_of(choice).turns[KNOB_ACCUMULATION] < plan_of(tried).turns[KNOB_ACCUMULATION];
        if (is_same || (lesson->kind == LESSON_FITS && is_within(tried, choice, false)) ||
            (lesson->kind == LESSON_TOO_LARGE && is_within(choice, tried, true) && !adds_up_less))
            return true;
    }
    return false;
}

/* A later way to the same effect waits until the earlier one has failed. */
static bool is_offered(const struct planner *planner, const struct move *move)
{
    for (const struct move *other = planner->moves.at; other < move; other++)
        if (!other->is_banned && other->knob == move->knob && other->turn == move->turn &&
            other->accumulates == move->accumulates && other->training <= move->training)
            return false;
    return !move->is_banned;
}

struct walk {
    const struct planner *planner;
    bool seeks_least;
    VEC(struct move *) offers; /* by group */
    struct choice now, best;
    double best_score;
};

static enum knob group_of(const struct move *move)
{
    return knob_row(move->knob)->group;
}

static void extend(struct walk *walk, size_t first_offer)
{
    double price = choice_price(&walk->now);
    if (!walk->seeks_least && price >= walk->best_score) return;
    uint64_t peak = planner_predict(walk->planner, &walk->now);
    double score = walk->seeks_least ? (double)peak * (1 + PRICE_IN_BYTES * price) : price;
    if (walk->now.count && score < walk->best_score && (walk->seeks_least || peak <= walk->planner->room) &&
        (walk->seeks_least || !is_known(walk->planner, &walk->now))) {
        walk->best = walk->now;
        walk->best_score = score;
    }
    for (size_t i = first_offer; i < walk->offers.count; i++) {
        size_t next = i;
        while (next < walk->offers.count && group_of(walk->offers.at[next]) == group_of(walk->offers.at[i])) next++;
        walk->now.moves[walk->now.count++] = walk->offers.at[i];
        extend(walk, next);
        walk->now.count--;
    }
}

static bool search(const struct planner *planner, bool seeks_least, struct choice *out)
{
    struct walk walk = {planner, seeks_least, .best_score = INFINITY};
    for (enum knob group = 0; group < KNOB_COUNT; group++)
        vec_each (move, &planner->moves)
            if (group_of(move) == group && is_offered(planner, move)) (void)vec_add(&walk.offers, move);
    extend(&walk, 0);
    vec_free(&walk.offers);
    *out = walk.best;
    return out->count && !is_known(planner, out);
}

bool planner_next(const struct planner *planner, struct choice *out)
{
    return search(planner, false, out);
}

bool planner_last_resort(const struct planner *planner, struct choice *out)
{
    return search(planner, true, out);
}

void planner_ban(struct planner *planner, const struct move *move)
{
    vec_each (other, &planner->moves) other->is_banned |= str_is(other->family, move->family);
}

static void ban_sizes_without_effect(struct planner *planner, const struct lesson *lesson)
{
    if (!lesson->refused || 4 * lesson->refused < planner->room) return;
    vec_each (earlier, &planner->lessons) {
        if (earlier->refused != lesson->refused) continue;
        for (size_t i = 0; i < lesson->choice.count; i++) {
            const struct move *move = lesson->choice.moves[i];
            if (move->turn < 1 && move->turn != plan_of(&earlier->choice).turns[move->knob]) planner_ban(planner, move);
        }
    }
}

void planner_learn(struct planner *planner, struct lesson lesson)
{
    const struct move *suspect = NULL;
    for (size_t i = 0; i < lesson.choice.count; i++) {
        struct move *move = lesson.choice.moves[i];
        if (!move->has_run && (!suspect || move > suspect)) suspect = move;
        move->has_run |= lesson.kind != LESSON_FAILS;
    }
    if (lesson.kind == LESSON_FAILS && lesson.choice.count)
        planner_ban(planner, suspect ? suspect : lesson.choice.moves[lesson.choice.count - 1]);
    ban_sizes_without_effect(planner, &lesson);
    if (lesson.load.is_partial) load_raise(&lesson.load, to_u64(LEAST_SHORTFALL * (double)planner->room));
    (void)vec_add(&planner->lessons, lesson);
}

void planner_free(struct planner *planner)
{
    vec_free(&planner->moves);
    vec_free(&planner->lessons);
}
