#include "capture/follow/search.h"

#include "capture/core/guard.h"
#include "capture/core/watch.h"
#include "capture/follow/probes.h"
#include "capture/ledger/sites.h"

enum { MAX_ATTRIBUTES = 6, FRAME_SLOTS = 8, SIGHTINGS_NEEDED = 2, MAX_BLAMES = 4096, STEPS_FOR_ATTRIBUTE = 4 };
#define BASE_BUDGET_US 8000000 /* of running traced, which is a fraction slower than running free */
#define BUDGET_SHARE 0.03
/* Time in which few lines ran, as in a large operator, was hardly slowed. No more than this is charged for an event. */
enum { USER_EVENT_US = 1000, LIBRARY_EVENT_US = 5 };
/* A holder that has hardly grown gets this fraction of both. */
enum { LIGHT_WEIGHT = 16384, LIGHT_FRACTION = 8 };

/* What a frame's instance had under the attribute at the frame's last event. */
struct glance {
    const void *frame, *instance, *value;
    uint32_t site;
    uint64_t sightings;
};

struct attribute {
    uint64_t holder_key, key, label;
    const PyTypeObject *owner; /* only compared */
    uint64_t sightings, steps_left;
    struct glance glances[FRAME_SLOTS];
};

static struct attribute attributes[MAX_ATTRIBUTES];
static struct {
    struct reading last;
    uint64_t key, sightings;
} watched[MAX_PROBES];
static struct map attributes_done;
static bool tracing, spares_light_holders;
/* Nothing was sought when the probes were last looked at, in that version. */
static STEP_DATA bool is_idle;
static STEP_DATA uint64_t idle_version;
static uint64_t blames, steps_spared, charged_wall_us, charged_processor_us, chargeable_us;
static struct budget budget;
static uint64_t library_events, detours; /* the first since the last step */
/* The user's line that has been running since the last event, and on which thread. */
static uint32_t running_site;
static const PyThreadState *running_thread;

static void blame(uint64_t key, uint32_t site, uint64_t attribute_key)
{
    if (site && blames++ < MAX_BLAMES) writer_blame(&watch.writer, &(struct rec_blame){key, site, attribute_key});
}

static bool is_sought(const struct probe *probe)
{
    /* A holder that grows by a whole model may do so only a few times, so its second time is not waited for. */
    bool is_heavy = !probe->follows_identity && probe->weight >= 256 * KB;
    if (spares_light_holders && probe->weight < LIGHT_WEIGHT) return false;
    return !probe->blamed && (probe->facts.rises || is_heavy || probe->has_no_length) && probes_is_rising(probe) &&
           !probes_is_stranded(probe);
}

static void look_at_probes(bool same_thread)
{
    for (size_t i = 0; i < MAX_PROBES; i++) {
        if (!is_sought(&probes[i])) continue;
        if (watched[i].key != probes[i].facts.key) {
            memset(&watched[i], 0, sizeof watched[i]);
            watched[i].key = probes[i].facts.key;
        }
        struct reading before = watched[i].last, now = watched[i].last = probes_read(&probes[i]);
        bool is_another = now.found && now.identity != before.identity;
        bool grew = probes[i].has_no_length ? is_another
                                            : now.length > before.length && (is_another || !probes[i].follows_identity);
        /* After a switch of threads, either of two lines could have done it. */
        if (!grew || !before.found || !same_thread || watched[i].sightings >= 8 * SIGHTINGS_NEEDED) continue;
        watched[i].sightings++;
        blame(probes[i].facts.key, running_site, 0);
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

static void look_at_attribute(struct attribute *attribute, struct py_frame *frame, enum py_event event, uint32_t site)
{
    struct lookup lookup = {attribute, {.frame = event == PY_EVENT_LINE ? frame : NULL, .site = site}};
    py_frame_locals(frame, find_instance, &lookup);
    struct glance *before = &attribute->glances[hash_mix(0, (uintptr_t)frame) % FRAME_SLOTS];
    if (!lookup.found.instance) return;
    /* A sighting since this frame's last event was in a function that it called, and that one has the blame. */
    if (before->frame == frame && before->instance == lookup.found.instance && lookup.found.value &&
        lookup.found.value != Py_None && before->value != lookup.found.value &&
        before->sightings == attribute->sightings && attribute->sightings < 16 * SIGHTINGS_NEEDED) {
        attribute->sightings++;
        blame(attribute->holder_key, before->site, attribute->key);
    }
    *before = lookup.found;
    before->sightings = attribute->sightings;
}

static void look(void *context)
{
    enum py_event event = *(enum py_event *)context;
    struct py_frame *frame = py_frame_current();
    uint32_t site = sites_user_line(frame);
    look_at_probes(running_thread == PyThreadState_Get());
    for (struct attribute *attribute = attributes; attribute < attributes + MAX_ATTRIBUTES; attribute++)
        if (attribute->key) look_at_attribute(attribute, frame, event, site);
    running_site = event == PY_EVENT_LINE ? site : sites_user_line(py_frame_caller(frame));
    running_thread = PyThreadState_Get();
}

/* Tracing costs nothing while the process waits, for data or for a busy machine, and no more for its many threads. */
static bool charge(void)
{
    uint64_t wall = watch_elapsed_us(), processor = watch_process_time_us();
    uint64_t running_us = min_u64(wall - charged_wall_us, processor - charged_processor_us);
    if (tracing) budget.spent_us += min_u64(running_us, chargeable_us);
    chargeable_us = 0;
    charged_wall_us = wall;
    charged_processor_us = processor;
    return budget_allows(&budget, BASE_BUDGET_US, BUDGET_SHARE);
}

/* A loop that sets a model up is often followed by a long import. The next step starts the search again. */
static void pass_library_event(void)
{
    enum { LONG_DETOUR = 200000, MOST_DETOURS = 2 };
    if (++library_events != LONG_DETOUR || detours == MOST_DETOURS) return;
    detours++;
    search_stop();
}

static bool on_event(enum py_event event)
{
    static unsigned events;
    struct py_frame *frame = py_frame_current();
    bool is_user = frame && sites_frame_is_user(frame);
    chargeable_us += is_user ? USER_EVENT_US : LIBRARY_EVENT_US;
    if (!is_user) {
        pass_library_event();
        return false;
    }
    /* A step may take hours, or never come again. */
    if (!watching() || (++events % 256 == 0 && !charge() && budget.spent_us > 2 * (uint64_t)BASE_BUDGET_US)) {
        search_stop();
        return true;
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    guard_run(look, &event);
    PyErr_Restore(type, value, traceback);
    return true;
}

void search_attribute(const struct tree *tree, uint32_t twig, uint64_t holder_key)
{
    const struct twig *target = TWIG(tree, twig);
    if (map_get(&attributes_done, target->key)) return;
    for (struct attribute *slot = attributes; slot < attributes + MAX_ATTRIBUTES; slot++) {
        if (slot->key) continue;
        *slot = (struct attribute){holder_key, target->key, label_hash(&target->label),
                                   TWIG(tree, target->parent)->type, .steps_left = STEPS_FOR_ATTRIBUTE};
        map_put(&attributes_done, target->key, 1);
        is_idle = false;
        return;
    }
}

/* An attribute is sought for as long as its holder's own line is, and for a few steps at least. */
static bool settle_attribute(struct attribute *attribute)
{
    bool holder_sought = false;
    for (const struct probe *probe = probes; probe < probes + MAX_PROBES; probe++)
        if (probe->facts.key == attribute->holder_key) holder_sought = !probe->blamed && probes_is_rising(probe);
    if (attribute->steps_left && tracing) attribute->steps_left--;
    if (attribute->sightings >= SIGHTINGS_NEEDED || (!attribute->steps_left && !holder_sought)) attribute->key = 0;
    return attribute->key && attribute->steps_left;
}

static APART void steer(void)
{
    bool wanted = false, has_attributes = false;
    library_events = 0;
    /* The share grows with time, so they get another turn now and then. */
    if (tracing || (spares_light_holders && ++steps_spared % 1024 == 0))
        spares_light_holders = !budget_allows(&budget, BASE_BUDGET_US / LIGHT_FRACTION, BUDGET_SHARE / LIGHT_FRACTION);
    for (size_t i = 0; i < probes_used; i++) {
        /* One sighting will do for a holder that grows seldom. */
        uint64_t needed = probes[i].facts.longest_gap > 4 ? 1 : SIGHTINGS_NEEDED;
        if (watched[i].key == probes[i].facts.key && watched[i].sightings >= needed) probes[i].blamed = true;
        wanted = wanted || is_sought(&probes[i]);
    }
    for (struct attribute *attribute = attributes; attribute < attributes + MAX_ATTRIBUTES; attribute++) {
        if (attribute->key && settle_attribute(attribute)) wanted = true;
        has_attributes = has_attributes || attribute->key;
    }
    is_idle = !wanted && !tracing && !spares_light_holders && !has_attributes;
    idle_version = probes_version;
    if (!wanted && !tracing) return;
    if (!charge() || !wanted) {
        search_stop();
    } else if (!tracing && (tracing = py_tracing_start(on_event))) {
        for (size_t i = 0; i < MAX_PROBES; i++) watched[i].last.found = false;
        guard_run(look, &(enum py_event){PY_EVENT_RETURN});
        running_site = sites_user_line(py_frame_current());
    }
}

void search_step(void)
{
    if (RARELY(!is_idle || idle_version != probes_version)) steer();
}

void search_stop(void)
{
    if (tracing) py_tracing_stop();
    tracing = false;
}

void search_forget(void)
{
    search_stop();
    memset(attributes, 0, sizeof attributes);
    memset(watched, 0, sizeof watched);
    map_free(&attributes_done);
    budget = (struct budget){0};
    blames = 0;
    spares_light_holders = false;
}
