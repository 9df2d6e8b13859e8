#include "capture/follow/search.h"

#include "capture/core/guard.h"
#include "capture/core/tuning.h"
#include "capture/follow/limits.h"

enum { MAX_BLAMES = 4096, STEPS_FOR_ATTRIBUTE = 4 };

static bool blame(struct search *search, struct rec_blame blame)
{
    if (!blame.site || search->blames++ >= MAX_BLAMES) return false;
    sites_quote(search->sites, (uint32_t)blame.site);
    writer_blame(&search->recorder->writer, &blame);
    return true;
}

/* The line that was running has added to a holder. It may have called the function that runs now. */
static void note_limits(struct search *search, uint64_t key, uint64_t length)
{
    struct py_place place = search->running_place;
    struct py_frame *frame = py_frame_current();
    while (frame && py_frame_place(frame).code != place.code) frame = py_frame_caller(frame);
    if (frame && sites_frame_is_user(search->sites, frame))
        limits_publish(&search->recorder->writer, frame, PyCode_Addr2Line(place.code, place.offset),
                       (struct rec_limit){key, search->running_site, .length = length});
}

static bool is_worth_another_try(const struct probe *probe)
{
    const struct rec_probe *facts = &probe->facts;
    /* By then, one more such gain would make too slow a leak to report. */
    uint64_t patience = facts->drops ? 0 : 2 * probe->weight / NOTABLE_RATE;
    if (probe->traced_steps > SOUGHT_STEPS + patience + (facts->step - facts->first_step) / SOUGHT_STEPS) return false;
    /* A tensor that falls as often as it rises only varies in size. */
    if (probe->follows_identity && facts->drops && facts->rises <= facts->drops) return false;
    uint64_t since_doubling = facts->rises - (UINT64_C(1) << (63 - __builtin_clzll(facts->rises | 1)));
    return facts->drops <= SOUGHT_DROPS && (facts->rises < SOUGHT_RISES || since_doubling < SOUGHT_RISES / 4);
}

static bool is_sought(const struct search *search, const struct probe *probe)
{
    /* Models and optimizers fill up in the first step, and never again. */
    bool is_set_up = probe->facts.first_step <= 1 && probe->traced_steps;
    bool is_heavy = !probe->follows_identity && probe->weight >= HEAVY_HOLDER && !is_set_up;
    if (search->spares_light_holders && probe->weight < LIGHT_HOLDER) return false;
    return !probe->blamed && (probe->facts.rises || is_heavy || probe->has_no_length) && probes_is_rising(probe) &&
           !probes_is_stranded(probe) && is_worth_another_try(probe);
}

static bool has_grown(const struct probe *probe, struct reading before, struct reading now)
{
    bool is_another = now.found && now.identity != before.identity;
    if (probe->starts_chain) return is_another;
    if (now.length <= before.length) return false;
    /* A container that was put aside for a moment has not grown by being put back. */
    return probe->follows_identity || !is_another || now.length > probe->traced_highest;
}

static void note_axis(const struct reading *before, const struct reading *now, struct rec_blame *blame)
{
    unsigned axis = 0, changed = 0;
    for (unsigned i = 0; i < now->dimensions.rank; i++)
        if (now->dimensions.sizes[i] != before->dimensions.sizes[i]) axis = i, changed++;
    if (changed != 1 || now->dimensions.sizes[axis] <= 0) return;
    blame->axis = axis;
    blame->rank = now->dimensions.rank;
    blame->row_bytes = now->shown_bytes / (uint64_t)now->dimensions.sizes[axis];
}

static bool is_found(const struct probe *probe)
{
    bool is_seldom = probe->facts.longest_gap > 4;
    bool needs_exact_line = !is_seldom || probe->weight >= LIGHT_HOLDER;
    return probe->sightings + probe->vague_sightings >= (is_seldom ? 1 : SIGHTINGS_NEEDED) &&
           (probe->sightings || !needs_exact_line);
}

static void look_at_probes(struct search *search, bool same_thread)
{
    for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++) {
        struct reading before = probe->traced;
        struct reading now = probe->traced = is_sought(search, probe) ? probes_read(probe) : (struct reading){0};
        bool grew = before.found && has_grown(probe, before, now);
        probe->traced_highest = max_u64(probe->traced_highest, now.length);
        uint64_t *sightings = search->passed_a_package ? &probe->vague_sightings : &probe->sightings;
        /* After a switch of threads, either of two lines could have done it. */
        if (!grew || !same_thread || *sightings >= 8 * (uint64_t)SIGHTINGS_NEEDED) continue;
        ++*sightings;
        struct rec_blame seen = {probe->facts.key, search->running_site,
                                 .refills = 2 * before.length < probe->facts.length,
                                 .in_place = now.identity == before.identity};
        note_axis(&before, &now, &seen);
        if (blame(search, seen)) note_limits(search, seen.key, now.length);
    }
}

struct lookup {
    const struct attribute *attribute;
    struct glance found;
};

static int find_value(const struct label *label, PyObject *value, void *context)
{
    struct lookup *lookup = context;
    if (label_hash(label) != lookup->attribute->label) return 0;
    const struct attribute *attribute = lookup->attribute;
    lookup->found.value = attribute->hop_count
                              ? (const void *)(uintptr_t)probes_count_ends(value, attribute->hops, attribute->hop_count)
                              : value;
    return 1;
}

static int find_instance(PyObject *name, PyObject *local, void *context)
{
    (void)name;
    struct lookup *lookup = context;
    if (Py_TYPE(local) != lookup->attribute->owner) return 0;
    lookup->found.instance = local;
    edges_each(local, shape_of(Py_TYPE(local)), &(struct edge_sink){.visit = find_value, .context = lookup});
    return 1;
}

static void look_at_attribute(struct search *search, struct attribute *attribute, struct py_frame *frame, uint32_t site)
{
    struct lookup lookup = {attribute, {.frame = search->event == PY_EVENT_LINE ? frame : NULL, .site = site}};
    if (attribute->callback) {
        lookup.found.instance = attribute->callback;
        lookup.found.value = (const void *)(uintptr_t)attribute->callback->ob_refcnt;
    } else {
        py_frame_locals(frame, find_instance, &lookup);
    }
    struct glance *before = &attribute->glances[hash_mix(0, (uintptr_t)frame) % FRAME_SLOTS];
    if (!lookup.found.instance) return;
    bool has_changed = attribute->callback || attribute->hop_count
                           ? (uintptr_t)lookup.found.value > (uintptr_t)before->value
                           : lookup.found.value && lookup.found.value != Py_None && before->value != lookup.found.value;
    /* A sighting since this frame's last event was in a function that it called, and that one has the blame. */
    if (before->frame == frame && before->instance == lookup.found.instance && has_changed &&
        before->sightings == attribute->sightings && attribute->sightings < 16 * (uint64_t)SIGHTINGS_NEEDED) {
        attribute->sightings++;
        blame(search, (struct rec_blame){attribute->holder_key, before->site, attribute->key});
    }
    *before = lookup.found;
    before->sightings = attribute->sightings;
}

static uint32_t site_at(const struct search *search, struct py_frame *frame)
{
    return (search->looks_beneath ? sites_with_package : sites_user_line)(search->sites, frame);
}

static void note_running(struct search *search, struct py_frame *frame)
{
    search->running_site = site_at(search, frame);
    search->running_place = frame ? py_frame_place(frame) : (struct py_place){0};
}

static void look(void *context)
{
    struct search *search = context;
    struct py_frame *frame = py_frame_current();
    openings_look(&search->openings, search->running_site);
    look_at_probes(search, search->running_thread == PyThreadState_Get());
    for (struct attribute *attribute = search->attributes; attribute < search->attributes + MAX_ATTRIBUTES; attribute++)
        if (attribute->key) look_at_attribute(search, attribute, frame, site_at(search, frame));
    note_running(search, search->event == PY_EVENT_LINE ? frame : py_frame_caller(frame));
    search->passed_a_package = false;
    search->running_thread = PyThreadState_Get();
}

/* Tracing costs nothing while the process waits, for data or for a busy machine, and no more for its many threads. */
static bool charge(struct search *search)
{
    uint64_t wall = recorder_elapsed_us(search->recorder), processor = process_time_us();
    uint64_t running_us = min_u64(wall - search->charged_wall_us, processor - search->charged_processor_us);
    uint64_t cost_us = search->is_tracing ? min_u64(running_us, search->chargeable_us) : 0;
    search->spent_us += cost_us;
    if (search->looks_beneath) search->spent_beneath_us += cost_us;
    search->chargeable_us = 0;
    search->charged_wall_us = wall;
    search->charged_processor_us = processor;
    return budget_allows(TRACING, search->spent_us, wall);
}

/* A loop that sets a model up is often followed by a long import. The next step starts the search again. */
static void pass_library_event(struct search *search)
{
    enum { LONG_DETOUR = 200000, MOST_DETOURS = 2 };
    if (++search->library_events != LONG_DETOUR || search->detours == MOST_DETOURS) return;
    search->detours++;
    search_stop(search);
}

static bool on_event(enum py_event event, void *context)
{
    struct search *search = context;
    struct py_frame *frame = py_frame_current();
    enum author author = frame ? sites_author(search->sites, frame) : AUTHOR_PLUMBING;
    /* A package that is being imported runs more lines than many steps. The next step looks beneath again. */
    if (author == AUTHOR_PACKAGE && !(py_frame_place(frame).code->co_flags & CO_OPTIMIZED))
        search->looks_beneath = false;
    bool looks = author == AUTHOR_USER || (author == AUTHOR_PACKAGE && search->looks_beneath);
    search->chargeable_us += author == AUTHOR_USER ? USER_EVENT_US : looks ? PACKAGE_EVENT_US : LIBRARY_EVENT_US;
    if (author != AUTHOR_USER) pass_library_event(search);
    if (!looks) {
        search->passed_a_package |= author == AUTHOR_PACKAGE;
        return author == AUTHOR_PACKAGE;
    }
    /* A step may take hours, or never come again. */
    if (!recorder_is_on(search->recorder) ||
        (++search->looks % 256 == 0 && !charge(search) && search->spent_us > 2 * TRACING.allowance_us)) {
        search_stop(search);
        return true;
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    search->event = event;
    guard_run(look, search);
    PyErr_Restore(type, value, traceback);
    return true;
}

static void add_attribute(struct search *search, uint64_t twig_key, struct attribute attribute)
{
    if (map_get(&search->attributes_done, twig_key)) return;
    for (struct attribute *slot = search->attributes; slot < search->attributes + MAX_ATTRIBUTES; slot++) {
        if (slot->key) continue;
        *slot = attribute;
        slot->steps_left = STEPS_FOR_ATTRIBUTE;
        map_put(&search->attributes_done, twig_key, 1);
        return;
    }
}

static struct attribute attribute_to(const struct tree *tree, uint32_t twig, uint64_t holder_key)
{
    const struct twig *target = TWIG(tree, twig), *owner = TWIG(tree, target->parent);
    return (struct attribute){holder_key, target->key, label_hash(&target->label), owner->type,
                              .is_in_library = !(owner->flags & GROUP_USER)};
}

void search_attribute(struct search *search, const struct tree *tree, uint32_t twig, uint64_t holder_key)
{
    add_attribute(search, TWIG(tree, twig)->key, attribute_to(tree, twig, holder_key));
}

void search_container(struct search *search, const struct tree *tree, uint32_t twig, const struct tree_link *link,
                      uint64_t holder_key)
{
    struct attribute attribute = attribute_to(tree, twig, holder_key);
    attribute.hop_count = (size_t)(TWIG(tree, link->from)->depth - TWIG(tree, twig)->depth) + 1;
    if (attribute.hop_count > MAX_CYCLE_HOPS) return;
    const struct label *label = &link->label;
    const struct twig *at = TWIG(tree, link->to);
    for (size_t hop = attribute.hop_count; hop-- > 0; label = &at->label) {
        if (!at->type) return;
        attribute.hops[hop] = (struct hop){label_hash(label), shape_of(at->type).name_hash};
        at = TWIG(tree, hop + 1 == attribute.hop_count ? link->from : at->parent);
    }
    add_attribute(search, attribute.key, attribute);
}

void search_callback(struct search *search, const struct tree *tree, uint32_t twig, uint64_t holder_key)
{
    const PyObject *function = (const PyObject *)edges_function_of(TWIG(tree, twig)->first);
    add_attribute(search, TWIG(tree, twig)->key,
                  (struct attribute){holder_key, holder_key, .callback = function, .is_in_library = true});
}

/* An attribute is sought for as long as its holder's own line is, and for a few steps at least. */
static bool settle_attribute(const struct search *search, struct attribute *attribute)
{
    bool holder_sought = false;
    for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++)
        if (probe->facts.key == attribute->holder_key) holder_sought = !probe->blamed && probes_is_rising(probe);
    if (attribute->steps_left && search->is_tracing) attribute->steps_left--;
    if (attribute->sightings >= SIGHTINGS_NEEDED || (!attribute->steps_left && !holder_sought)) attribute->key = 0;
    return attribute->key && attribute->steps_left;
}

static bool can_descend(const struct search *search, bool has_lasted)
{
    return budget_allows(has_lasted ? DESCENTS : EARLY_DESCENTS, search->spent_beneath_us,
                         recorder_elapsed_us(search->recorder));
}

void search_step(struct search *search, uint64_t steps)
{
    openings_step(&search->openings, steps, &search->recorder->writer);
    bool wanted = openings_want_lines(&search->openings), beneath = false;
    search->library_events = 0;
    /* The share grows with time. Once they are spared, they wait until it pays for a fair try. */
    uint64_t next_try_us = search->spares_light_holders ? LIGHT_TRACING.allowance_us / 8 : 0;
    search->spares_light_holders =
        !budget_allows(LIGHT_TRACING, search->spent_us + next_try_us, recorder_elapsed_us(search->recorder));
    for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++) {
        if (is_found(probe)) probe->blamed = true;
        if (!is_sought(search, probe)) continue;
        bool may_descend = can_descend(search, !probe->facts.drops && probe->facts.rises >= LASTING_CLIMB);
        /* The user's line is known, and the package's has to wait. */
        if (!may_descend && probe->vague_sightings >= SIGHTINGS_NEEDED) continue;
        if (search->is_tracing) probe->traced_steps += steps;
        /* That may have been its last try. */
        if (!is_sought(search, probe)) continue;
        wanted = true;
        beneath |= may_descend && (probe->vague_sightings || (probe->is_in_library && probe->weight >= LIGHT_HOLDER));
        probe->traced_highest = probe->traced.length;
    }
    for (struct attribute *attribute = search->attributes; attribute < search->attributes + MAX_ATTRIBUTES;
         attribute++) {
        if (!attribute->key || !settle_attribute(search, attribute)) continue;
        bool may_descend = attribute->is_in_library && can_descend(search, true);
        wanted |= may_descend || !attribute->is_in_library;
        beneath |= may_descend;
    }
    if (!wanted && !search->is_tracing) return;
    bool can_pay = charge(search);
    search->looks_beneath = beneath;
    if (!can_pay || !wanted) {
        search_stop(search);
    } else if (!search->is_tracing && (search->is_tracing = py_tracing_start(on_event, search))) {
        for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++)
            probe->traced.found = false;
        search->event = PY_EVENT_RETURN;
        search->running_site = 0;
        guard_run(look, search);
        note_running(search, py_frame_current());
    }
}

void search_stop(struct search *search)
{
    if (search->is_tracing) py_tracing_stop();
    search->is_tracing = false;
}
