#include "capture/follow/search.h"

#include "capture/core/guard.h"
#include "capture/core/tuning.h"

enum { MAX_BLAMES = 4096, STEPS_FOR_ATTRIBUTE = 4 };

static void blame(struct search *search, uint64_t key, uint32_t site, uint64_t attribute_key)
{
    if (site && search->blames++ < MAX_BLAMES)
        writer_blame(&search->recorder->writer, &(struct rec_blame){key, site, attribute_key});
}

static bool is_worth_another_try(const struct probe *probe)
{
    const struct rec_probe *facts = &probe->facts;
    /* By then, one more such gain would make too slow a leak to report. */
    uint64_t patience = facts->drops ? 0 : 2 * probe->weight / NOTABLE_RATE;
    if (probe->traced_steps > SOUGHT_STEPS + patience + (facts->step - facts->first_step) / SOUGHT_STEPS) return false;
    uint64_t since_doubling = facts->rises - (UINT64_C(1) << (63 - __builtin_clzll(facts->rises | 1)));
    return facts->drops <= SOUGHT_DROPS && (facts->rises < SOUGHT_RISES || since_doubling < SOUGHT_RISES / 4);
}

static bool is_sought(const struct search *search, const struct probe *probe)
{
    bool is_heavy = !probe->follows_identity && probe->weight >= HEAVY_HOLDER;
    if (search->spares_light_holders && probe->weight < LIGHT_HOLDER) return false;
    return !probe->blamed && (probe->facts.rises || is_heavy || probe->has_no_length) && probes_is_rising(probe) &&
           !probes_is_stranded(probe) && is_worth_another_try(probe);
}

static void look_at_probes(struct search *search, bool same_thread)
{
    for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++) {
        struct reading before = probe->traced;
        struct reading now = probe->traced = is_sought(search, probe) ? probes_read(probe) : (struct reading){0};
        bool is_another = now.found && now.identity != before.identity;
        bool grew =
            probe->has_no_length ? is_another : now.length > before.length && (is_another || !probe->follows_identity);
        /* After a switch of threads, either of two lines could have done it. */
        if (!grew || !before.found || !same_thread || probe->sightings >= 8 * (uint64_t)SIGHTINGS_NEEDED) continue;
        probe->sightings++;
        blame(search, probe->facts.key, search->running_site, 0);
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
    lookup->found.value = value;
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
    py_frame_locals(frame, find_instance, &lookup);
    struct glance *before = &attribute->glances[hash_mix(0, (uintptr_t)frame) % FRAME_SLOTS];
    if (!lookup.found.instance) return;
    /* A sighting since this frame's last event was in a function that it called, and that one has the blame. */
    if (before->frame == frame && before->instance == lookup.found.instance && lookup.found.value &&
        lookup.found.value != Py_None && before->value != lookup.found.value &&
        before->sightings == attribute->sightings && attribute->sightings < 16 * (uint64_t)SIGHTINGS_NEEDED) {
        attribute->sightings++;
        blame(search, attribute->holder_key, before->site, attribute->key);
    }
    *before = lookup.found;
    before->sightings = attribute->sightings;
}

static void look(void *context)
{
    struct search *search = context;
    struct py_frame *frame = py_frame_current();
    uint32_t site = sites_user_line(search->sites, frame);
    look_at_probes(search, search->running_thread == PyThreadState_Get());
    for (struct attribute *attribute = search->attributes; attribute < search->attributes + MAX_ATTRIBUTES; attribute++)
        if (attribute->key) look_at_attribute(search, attribute, frame, site);
    search->running_site =
        search->event == PY_EVENT_LINE ? site : sites_user_line(search->sites, py_frame_caller(frame));
    search->running_thread = PyThreadState_Get();
}

/* Tracing costs nothing while the process waits, for data or for a busy machine, and no more for its many threads. */
static bool charge(struct search *search)
{
    uint64_t wall = recorder_elapsed_us(search->recorder), processor = process_time_us();
    uint64_t running_us = min_u64(wall - search->charged_wall_us, processor - search->charged_processor_us);
    if (search->is_tracing) search->spent_us += min_u64(running_us, search->chargeable_us);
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
    bool is_user = frame && sites_frame_is_user(search->sites, frame);
    search->chargeable_us += is_user ? USER_EVENT_US : LIBRARY_EVENT_US;
    if (!is_user) {
        pass_library_event(search);
        return false;
    }
    /* A step may take hours, or never come again. */
    if (!recorder_is_on(search->recorder) ||
        (++search->user_events % 256 == 0 && !charge(search) && search->spent_us > 2 * TRACING.allowance_us)) {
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

void search_attribute(struct search *search, const struct tree *tree, uint32_t twig, uint64_t holder_key)
{
    const struct twig *target = TWIG(tree, twig);
    if (map_get(&search->attributes_done, target->key)) return;
    for (struct attribute *slot = search->attributes; slot < search->attributes + MAX_ATTRIBUTES; slot++) {
        if (slot->key) continue;
        *slot = (struct attribute){holder_key, target->key, label_hash(&target->label),
                                   TWIG(tree, target->parent)->type, .steps_left = STEPS_FOR_ATTRIBUTE};
        map_put(&search->attributes_done, target->key, 1);
        return;
    }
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

void search_step(struct search *search, uint64_t steps)
{
    bool wanted = false;
    search->library_events = 0;
    /* The share grows with time. Once they are spared, they wait until it pays for a fair try. */
    uint64_t next_try_us = search->spares_light_holders ? LIGHT_TRACING.allowance_us / 8 : 0;
    search->spares_light_holders =
        !budget_allows(LIGHT_TRACING, search->spent_us + next_try_us, recorder_elapsed_us(search->recorder));
    for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++) {
        if (probe->sightings >= (probe->facts.longest_gap > 4 ? 1 : SIGHTINGS_NEEDED)) probe->blamed = true;
        if (!is_sought(search, probe)) continue;
        wanted = true;
        if (search->is_tracing) probe->traced_steps += steps;
    }
    for (struct attribute *attribute = search->attributes; attribute < search->attributes + MAX_ATTRIBUTES; attribute++)
        if (attribute->key && settle_attribute(search, attribute)) wanted = true;
    if (!wanted && !search->is_tracing) return;
    if (!charge(search) || !wanted) {
        search_stop(search);
    } else if (!search->is_tracing && (search->is_tracing = py_tracing_start(on_event, search))) {
        for (struct probe *probe = search->probes->at; probe < search->probes->at + search->probes->count; probe++)
            probe->traced.found = false;
        search->event = PY_EVENT_RETURN;
        guard_run(look, search);
        search->running_site = sites_user_line(search->sites, py_frame_current());
    }
}

void search_stop(struct search *search)
{
    if (search->is_tracing) py_tracing_stop();
    search->is_tracing = false;
}
