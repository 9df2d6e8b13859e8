#include "diagnose/holders.h"

#include "diagnose/bounds.h"
#include "diagnose/confirm.h"

#define VALUES (GROUP_TENSOR | GROUP_ARRAY | GROUP_BLOB)

/* A vertex of 0 says that the census would have shown the group, had it been there. */
struct history {
    struct sighting *at;
    size_t count;
};

static const struct rec_group *group_of(struct sighting seen)
{
    return retention_group(seen.r, seen.vertex);
}

static double step_of(struct sighting seen)
{
    return (double)seen.r->census->head.step;
}

static uint64_t bytes_of(struct sighting seen)
{
    return seen.vertex ? retention_bytes(seen.r, seen.vertex) : 0;
}

/* A pool's idle threads have no frame of the user's, and are only so many. */
static bool is_in_threads(const struct evidence *e, const struct rec_group *group)
{
    uint64_t least = group->flags & GROUP_NAMED ? MANY_ITEMS : 2 * HANDLES_LEAKED;
    return !group->parent && (group->edge == EDGE_LOCAL || group->edge == EDGE_LOOP) && group->count >= least &&
           series_last(e->totals[TOTAL_THREADS]).value >= (double)group->count;
}

/* The latest stretch of censuses in which the group had the same number of objects as in its last. */
static void gather(const struct evidence *e, const struct rec_group *last, struct history *history)
{
    history->count = 0;
    EACH_CENSUS (r, e) {
        uint64_t flags = r->census->head.flags;
        if (!evidence_is_step(e, r)) continue;
        struct sighting seen = {r, retention_find(r, last->key)};
        if (seen.vertex && evidence_is_cut(r, seen.vertex)) continue;
        bool is_same = group_of(seen)->count == last->count || is_in_threads(e, last);
        if (seen.vertex && !is_same) history->count = 0;
        bool would_show = !(flags & CENSUS_PARTIAL) && (flags & CENSUS_FULL || !(last->flags & GROUP_BEYOND));
        if (seen.vertex ? is_same : would_show && (history->count || last->count == 1))
            history->at[history->count++] = seen;
    }
}

static bool has_gained(const struct history *history, bool is_value)
{
    const struct rec_group *before = NULL;
    uint64_t bytes_before = 0;
    for (const struct sighting *seen = history->at; seen < history->at + history->count; seen++) {
        if (!seen->vertex) continue;
        if (before && bytes_of(*seen) > bytes_before && (is_value || group_of(*seen)->fanout > before->fanout))
            return true;
        before = group_of(*seen);
        bytes_before = bytes_of(*seen);
    }
    return false;
}

static bool climbs_unbroken(const struct rec_probe *probe)
{
    return probe && probe->rises >= LEAST_GAINS && !probe->drops;
}

/* The probe's lengths, each at the step at which it was reached. Returns its last record, or NULL. */
static const struct rec_probe *read_probe(const struct evidence *e, uint64_t key, struct series *lengths)
{
    const struct rec_probe *latest = NULL, *first = NULL;
    size_t count = 0;
    vec_each (probe, &e->trace->probes) count += probe->key == key;
    *lengths = series_make(e->arena, count);
    vec_each (probe, &e->trace->probes) {
        if (probe->key != key || probe->clock != e->clock) continue;
        if (!latest || probe->first_step != latest->first_step || probe->drops != latest->drops) {
            lengths->count = 0;
            first = probe;
        }
        bool is_new = !lengths->count || (double)probe->last_rise > lengths->at[lengths->count - 1].step;
        if (probe->rises && probe->last_rise > probe->last_drop && is_new)
            series_add(lengths, (double)probe->last_rise, (double)probe->length);
        latest = probe;
    }
    /* A short climb has only the record of its end, and that of the census which began the probe. */
    if (lengths->count == 1 && climbs_unbroken(latest) && !first->rises) {
        struct point end = lengths->at[0];
        lengths->at[0] = (struct point){(double)first->step, (double)first->length};
        series_add(lengths, end.step, end.value);
    }
    return latest;
}

/* What rose at the start, and again from late in the run, is measured from then. */
static struct series since_long_pause(struct series lengths)
{
    for (size_t i = excess(lengths.count, MANY_GAINS); i > 0; i--)
        if (lengths.at[i].step - lengths.at[i - 1].step > series_last(lengths).step - lengths.at[i].step)
            return series_from(lengths, lengths.at[i].step);
    return lengths;
}

/* A probe saw every step, so it knows better than the censuses when the holder rose and whether it fell. */
static void apply_probe(struct arena *arena, struct trend *trend, const struct rec_probe *probe, struct series lengths)
{
    trend->last_seen = (double)probe->step;
    trend->last_gain = (double)probe->last_rise;
    trend->longest_pause = (double)probe->longest_gap;
    trend->gains = max_u64(trend->gains, probe->rises + 1);
    if (lengths.count > MANY_GAINS) trend->pace = trend_of(arena, lengths, 0).pace;
    trend->is_regular = !probe->drops && probe->rises >= 2 && probe->longest_gap > WARM_UP_STEPS &&
                        REACHES(probe->last_rise - probe->first_step, MOST, probe->rises * probe->longest_gap);
    if (!probe->drops) return;
    trend->releases = probe->drops;
    trend->onset = (double)probe->last_drop;
    trend->period = fmax((double)probe->longest_climb, (double)probe->last_drop / (double)probe->drops);
}

/* For a container, bytes for each element times elements for each step: exact even when it grows only now and then. */
static double rate_of(struct arena *arena, const struct history *history, const struct holder *holder,
                      struct series bytes, struct series lengths)
{
    struct sighting last = {holder->r, holder->vertex}, first = last;
    for (size_t i = history->count; i-- > 0 && step_of(history->at[i]) >= holder->trend.onset;) {
        uint64_t length = group_of(history->at[i])->length;
        if (length && length < group_of(last)->length &&
            (first.r == last.r || REACHES(length, LARGE_SHARE, group_of(last)->length)))
            first = history->at[i];
    }
    if (lengths.count < 2 || !group_of(last)->length)
        return series_slope(arena, series_from(bytes, holder->trend.onset)).median;
    double each = first.r == last.r ? (double)bytes_of(last) / (double)group_of(last)->length
                                    : (double)excess(bytes_of(last), bytes_of(first)) /
                                          (double)(group_of(last)->length - group_of(first)->length);
    return each * series_slope(arena, lengths).median;
}

static void choose_sighting(struct holder *holder, const struct history *history)
{
    struct sighting best = {holder->r};
    uint64_t least = UINT64_MAX, turn = 0;
    for (const struct sighting *seen = history->at; seen < history->at + history->count; seen++) {
        least = min_u64(least, bytes_of(*seen));
        if (!seen->vertex) continue;
        if (!best.vertex || trend_grows(holder->trend) || bytes_of(*seen) >= bytes_of(best)) best = *seen;
        if (step_of(*seen) < holder->trend.onset) continue;
        holder->outer_turns += turn && seen->r->census->head.outer_turn != turn;
        turn = seen->r->census->head.outer_turn;
    }
    holder->r = best.r;
    holder->vertex = best.vertex;
    holder->bytes = bytes_of(best);
    holder->risen = holder->bytes - least;
}

/* A bound on the number of items is none on their size. */
static bool do_items_grow(struct arena *arena, const struct history *history)
{
    struct series each = series_make(arena, history->count);
    for (const struct sighting *seen = history->at; seen < history->at + history->count; seen++)
        if (seen->vertex && group_of(*seen)->length)
            series_add(&each, step_of(*seen), (double)bytes_of(*seen) / (double)group_of(*seen)->length);
    if (!each.count) return false;
    struct point last = series_last(each);
    return trend_grows(trend_of(arena, each, TINY_SHARE * last.value)) &&
           !REACHES(series_at(each, last.step / 2), MOST, last.value);
}

/* An optimizer has at most an entry of state, and a group, for each parameter. */
static bool follows_same_parameters(const struct history *history, struct sighting last)
{
    const char *label = retention_label(last.r, last.vertex);
    return retention_group(last.r, retention_parent(last.r, last.vertex))->flags & GROUP_OPTIMIZER &&
           (str_is(label, "state") || str_is(label, "param_groups")) &&
           last.r->subtree[0].parameter_bytes <= history->at[history->count / 2].r->subtree[0].parameter_bytes;
}

static uint64_t bound_of(const struct history *history, struct sighting seen)
{
    const struct rec_group *last = group_of(seen);
    if (last->bound) return last->bound;
    if (follows_same_parameters(history, seen)) return last->length;
    if (bounds_is_object_array(last))
        return last->own.array_bytes == group_of(history->at[history->count / 2])->own.array_bytes
                   ? last->own.array_bytes / sizeof(void *)
                   : 0;
    /* A list that was made at its full length, and is being filled. */
    size_t same_length = 0;
    for (size_t i = 0; i < history->count; i++) {
        if (history->at[i].vertex && group_of(history->at[i])->length != last->length) return 0;
        same_length += history->at[i].vertex != 0;
    }
    return same_length >= LEAST_GAINS && last->flags & GROUP_CONTAINER && last->length > MANY_ITEMS ? last->length : 0;
}

/* Late in a run, or on a large heap, the census before a rise lies far back. Its rate says better when it began.
 * Without a probe's rate, that of the censuses within the rise is taken. */
static void date_onset(struct arena *arena, struct trend *trend, struct series bytes, double rate)
{
    struct series climb = series_from(bytes, trend->onset);
    if (climb.count < 2) return;
    if (rate <= 0) rate = series_slope(arena, (struct series){climb.at + 1, climb.count - 1}).median;
    if (rate <= 0) return;
    double onset = fmin(climb.at[1].step - (climb.at[1].value - climb.at[0].value) / rate, climb.at[1].step);
    if (EXCEEDS(onset - trend->onset, SMALL_SHARE, trend->last_seen - trend->onset)) trend->onset = onset;
}

struct holder holders_at(const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex);
    uint64_t bytes = retention_bytes(r, vertex);
    return (struct holder){group->key,
                           r,
                           vertex,
                           .is_value = group->flags & VALUES && !bounds_is_object_array(group),
                           .bound = group->bound,
                           .bytes = bytes,
                           .risen = bytes,
                           .item_bytes = group->length ? (double)bytes / (double)group->length : 0};
}

bool holders_is_tensors(const struct holder *holder)
{
    return REACHES(holder->r->subtree[holder->vertex].tensor_bytes, MOST, holder->bytes);
}

uint64_t holders_bytes_with(const struct holder *holder, uint64_t items)
{
    return to_u64(holder->item_bytes * (double)items);
}

void holders_drop_unfit_bound(const struct evidence *e, struct holder *holder)
{
    if (!holder->bound ||
        holders_bytes_with(holder, holder->bound) <= bounds_room(e, (struct sighting){holder->r, holder->vertex}))
        return;
    holder->unfit_bound = holder->bound;
    holder->bound = 0;
}

/* Late in a run the censuses lie far apart, and the last two may have the end of a rise between them. */
static void look_for_rest(const struct evidence *e, struct holder *holder)
{
    struct trend rise = holder->trend;
    rise.rate = holder->rate;
    double rest = trend_rest(e->totals[holders_is_tensors(holder) ? TOTAL_TENSORS : TOTAL_IN_USE], &rise);
    holder->is_at_rest = rest > 0;
    if (!holder->is_at_rest) return;
    holder->trend.shape = SHAPE_LEVELLED;
    holder->trend.last_gain = fmin(holder->trend.last_gain, rest);
}

static struct holder judge(const struct evidence *e, const struct history *history, struct sighting last)
{
    const struct rec_group *group = group_of(last);
    struct holder holder = holders_at(last.r, last.vertex);
    holder.is_in_threads = is_in_threads(e, group);
    holder.bound = bound_of(history, last);
    struct series bytes = series_make(e->arena, history->count), gains = series_make(e->arena, history->count), lengths;
    uint64_t fanout = 0;
    const struct rec_probe *probe = read_probe(e, group->key, &lengths);
    if (probe && !probe->rises && !probe->drops) probe = NULL;
    for (size_t i = 0; i < history->count; i++) {
        /* Its objects can be reached by a shorter path for a moment, and the probe then still finds them. */
        bool is_hidden = !history->at[i].vertex && probe && step_of(history->at[i]) >= (double)probe->first_step &&
                         step_of(history->at[i]) <= (double)probe->step;
        if (is_hidden) continue;
        series_add(&bytes, step_of(history->at[i]), (double)bytes_of(history->at[i]));
        /* A collection has risen only if it has gained members. If they grew, they are holders themselves. */
        bool is_unchanged = gains.count && !holder.is_value && group_of(history->at[i])->fanout == fanout;
        series_add(&gains, step_of(history->at[i]),
                   is_unchanged ? gains.at[gains.count - 1].value : (double)bytes_of(history->at[i]));
        fanout = group_of(history->at[i])->fanout;
    }
    holder.trend = trend_of(e->arena, gains, EXACT_NOISE * (double)bytes_of(last));
    holder.is_probed = probe && (double)probe->step >= holder.trend.last_seen;
    if (holder.is_probed) apply_probe(e->arena, &holder.trend, probe, lengths);
    /* Nobody trains many folds, so two finished models are enough. */
    uint64_t element_flags = retention_group(last.r, retention_heavy_child(last.r, last.vertex))->flags;
    bool holds_models = element_flags & (GROUP_MODULE | GROUP_OPTIMIZER) && group->length;
    holder.trend.shape = trend_shape(&holder.trend, LEAST_GAINS - holds_models);
    choose_sighting(&holder, history);
    if (!holder.bound && trend_goes_on(holder.trend)) holder.bound = bounds_stated(e, last);
    if (holder.bound && !group->length && bounds_items(e, last))
        holder.item_bytes = (double)bytes_of(last) / (double)bounds_items(e, last);
    /* A list that was made at its full length gains bytes and no items. */
    if (holder.bound && holder.bound != group->length && do_items_grow(e->arena, history)) holder.bound = 0;
    holders_drop_unfit_bound(e, &holder);
    holder.has_shrunk = !holder.is_value && REACHES(series_largest_fall(series_from(bytes, holder.trend.onset + 1)),
                                                    LARGE_SHARE, holder.bytes);
    struct series late = since_long_pause(lengths);
    if (late.count < lengths.count) {
        lengths = late;
        holder.trend.onset = fmax(holder.trend.onset, late.at->step);
    }
    holder.before_climb = holder.trend.onset;
    if (!holder.trend.releases)
        date_onset(e->arena, &holder.trend, gains,
                   lengths.count < 2 ? 0 : rate_of(e->arena, history, &holder, bytes, lengths));
    holder.rate = fmax(0, rate_of(e->arena, history, &holder, bytes, lengths));
    if (!holder.is_probed && trend_goes_on(holder.trend)) look_for_rest(e, &holder);
    return holder;
}

static struct history history_of(const struct evidence *e, struct sighting last)
{
    struct history history = {arena_alloc(e->arena, e->census_count, sizeof *history.at), 0};
    gather(e, group_of(last), &history);
    return history;
}

bool holders_do_items_grow(const struct evidence *e, struct sighting last)
{
    struct history history = history_of(e, last);
    return do_items_grow(e->arena, &history);
}

struct holder holders_by_bytes(const struct evidence *e, struct sighting last)
{
    struct history history = history_of(e, last);
    struct holder holder = holders_at(last.r, last.vertex);
    if (!has_gained(&history, true)) return holder;
    struct series bytes = series_make(e->arena, history.count);
    for (const struct sighting *seen = history.at; seen < history.at + history.count; seen++)
        series_add(&bytes, step_of(*seen), (double)bytes_of(*seen));
    holder.trend = trend_of(e->arena, bytes, EXACT_NOISE * (double)holder.bytes);
    choose_sighting(&holder, &history);
    holder.before_climb = holder.trend.onset;
    date_onset(e->arena, &holder.trend, bytes, 0);
    holder.rate = series_slope(e->arena, series_from(bytes, holder.trend.onset)).median;
    look_for_rest(e, &holder);
    return holder;
}

uint32_t holders_vertex_within(const struct holder *inner, const struct holder *outer)
{
    uint32_t vertex = outer == inner ? 0 : retention_find(outer->r, inner->key);
    return vertex && retention_is_within(outer->r, vertex, outer->vertex) ? vertex : 0;
}

static int by_rate(const void *a, const void *b)
{
    const struct holder *x = a, *y = b;
    return x->rate != y->rate ? ORDER(y->rate, x->rate) : ORDER(x->key, y->key);
}

void holders_sort(struct holders *holders)
{
    vec_sort(holders, by_rate);
}

bool holders_can_be(const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex);
    if (!group->key || !group->type || (!group->parent && group->edge >= EDGE_NATIVE)) return false;
    return retention_group(r, retention_root(r, vertex))->edge != EDGE_GARBAGE;
}

/* Threads that hold little are a finding themselves. An object with a few attributes seems to gain them as shorter
 * paths to them come and go, as they do with a server's requests. */
static bool is_seldom_a_holder(const struct holder *holder)
{
    const struct rec_group *group = retention_group(holder->r, holder->vertex);
    return holder->is_in_threads ||
           (!(group->flags & (VALUES | GROUP_CONTAINER)) && group->fanout < MANY_ITEMS && !holder->is_probed);
}

bool holders_is_thread_local(const struct holder *holder)
{
    const struct retention *r = holder->r;
    bool is_table = retention_group(r, holder->vertex)->edge == EDGE_INNER;
    return str_is(retention_type(r, is_table ? retention_parent(r, holder->vertex) : holder->vertex), "_local");
}

struct holders holders_find(const struct evidence *e)
{
    struct holders holders = {arena_alloc(e->arena, MAX_HOLDERS_JUDGED + 1, sizeof *holders.at), 0};
    struct history history = {arena_alloc(e->arena, e->census_count, sizeof *history.at), 0};
    struct map done = {0};
    for (size_t c = e->census_count; c-- > 0;) {
        const struct retention *r = &e->retentions[c];
        for (uint32_t v = 1; v < r->size && evidence_is_step(e, r) && holders.count < MAX_HOLDERS_JUDGED; v++) {
            const struct rec_group *group = retention_group(r, v);
            if (map_get(&done, group->key) || !holders_can_be(r, v)) continue;
            map_put(&done, group->key, 1);
            gather(e, group, &history);
            bool is_seen_twice = has_gained(&history, group->flags & VALUES);
            /* One census is enough if a probe then saw it go on. */
            if (!history.count || (!is_seen_twice && !climbs_unbroken(evidence_probe(e, group->key)))) continue;
            struct holder holder = judge(e, &history, (struct sighting){r, v});
            /* A census is taken at each new height, so it shows the tops of teeth. */
            bool may_wander = holder.has_shrunk || (holder.trend.releases && !holder.is_probed);
            struct seen_growth seen = {holder.before_climb,        holder.trend.onset, holder.rate,
                                       holder.is_probed,           is_seen_twice,      may_wander,
                                       holders_is_tensors(&holder)};
            if (holder.rate < LEAST_LOOSE_RATE && is_seldom_a_holder(&holder)) continue;
            holder.is_unconfirmed = trend_grows(holder.trend) && !confirm_growth(e, seen);
            if (holder.trend.shape != SHAPE_FLAT && holder.risen >= LEAST_HOLDER_BYTES)
                holders.at[holders.count++] = holder;
        }
    }
    map_free(&done);
    return holders;
}
