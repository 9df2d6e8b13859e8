/* probes.h: reads the length of a few suspect holders, at every step while that tells anything.
 *
 * A probe keeps no reference to its holder. It keeps the path, and follows that from the root each time, so it also
 * sees a holder that is replaced or dropped. A local variable is out of sight while its function is not running, and
 * the path is then followed from the *anchor*: a weak reference to an object on the way. Needs the GIL. */
#ifndef CAULK_PROBES_H
#define CAULK_PROBES_H

#include "capture/census/tree.h"

enum { MAX_PROBES = 24, MAX_HOPS = MAX_DEPTH };

struct hop {
    uint64_t label, type; /* hashes */
};

struct reading {
    bool found, is_cut_short;
    uint64_t objects, length, identity;
    /* Of the last array, or tensor without a graph. */
    struct dimensions dimensions;
    uint64_t shown_bytes;
};

struct probe {
    struct rec_probe facts; /* key 0 marks a free slot */
    uint64_t weight;        /* bytes that it last grew by */
    uint64_t climb_start, highest;
    uint64_t read_step, next_step; /* the first also counts readings that did not find it */
    uint64_t neglect;              /* how far other clocks have gone since its own last did */
    bool follows_identity;         /* a value that is replaced, not a container that is added to */
    bool starts_chain;             /* it reads the near end of a linked list */
    bool has_no_length;            /* that, or only some of many objects: it serves only to find the line */
    bool unpublished, blamed;
    struct reading traced;   /* at the last line that the search has seen */
    uint64_t traced_highest; /* within this step */
    /* Of lines that made it grow. A vague one was of a call into a package, whose own lines were not looked at. */
    uint64_t sightings, vague_sightings;
    bool is_in_library; /* so that a package's line is likely from the start */
    uint64_t traced_steps;
    enum edge root;
    PyObject *scope;  /* owned */
    PyObject *anchor; /* owned, or NULL */
    int hop_count, anchor_hop;
    struct hop hops[MAX_HOPS];
};

struct probes {
    size_t count; /* the slots beyond have always been free */
    struct probe at[MAX_PROBES];
};

/* Starts a probe for the holder with this key, unless it has one, or all slots have holders that grow faster. The twig
 * is the holder, or else the start of a linked list that leads to it. */
void probes_offer(struct probes *probes, const struct tree *tree, uint32_t twig, uint64_t key, uint64_t weight,
                  const struct rec_census *head);
/* Needs a guard. */
struct reading probes_read(const struct probe *probe);
/* How many objects lie at the end of these hops from the object. Needs a guard. */
uint64_t probes_count_ends(PyObject *object, const struct hop *hops, size_t count);
/* Reads those that are due. Steps at which none is may be left out. */
void probes_step(struct probes *probes, uint64_t clock, uint64_t step, bool is_main_work);
/* The first step of this clock at which one is to be read. */
uint64_t probes_next_step(const struct probes *probes, uint64_t clock);
/* Whether it has grown lately, judged by the gaps in its growth so far. */
bool probes_is_rising(const struct probe *probe);
/* Whether its clock has stopped, as that of a loop that only set things up does. */
bool probes_is_stranded(const struct probe *probe);
void probes_publish(struct probes *probes, struct writer *writer);
void probes_free(struct probes *probes);

#endif
