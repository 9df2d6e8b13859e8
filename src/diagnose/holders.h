/* holders.h: the places whose contents changed over the run, and how.
 *
 * A holder is a group that stays the same objects while what it holds grows: a collection that gains elements, or a
 * value that is replaced by a larger one or by one with a longer history. The exceptions are a variable
 * that more and more threads have, and those of trees.h. */
#ifndef CAULK_HOLDERS_H
#define CAULK_HOLDERS_H

#include "diagnose/evidence.h"

enum { MAX_HOLDERS_JUDGED = 1000 };

struct holder {
    uint64_t key;
    const struct retention *r; /* the census that shows it best */
    uint32_t vertex;
    bool is_value, is_probed;
    bool is_unconfirmed; /* by the totals, until transfers_settle has seen it */
    bool is_in_threads;  /* a variable that more and more threads have */
    bool has_shrunk;     /* in bytes, during its climb */
    bool is_at_rest;     /* as the totals show, whatever the censuses do */
    bool is_tree;        /* the root of one, which gains at any depth */
    struct trend trend;
    double before_climb;    /* the last step at which it was seen before its climb */
    uint64_t bound;         /* the most elements that it will take, or 0 */
    uint64_t unfit_bound;   /* one that it has, but memory would be full first */
    uint64_t bytes, risen;  /* in that census, and since it was at its least */
    double item_bytes;      /* for each element, or 0 */
    double rate;            /* knows more than its trend's: the probe, the holders inside it, and what the totals add */
    struct handles handles; /* that its objects own */
    double hidden_tensor_rate; /* of its rate: tensors that its objects keep in C++ */
    uint64_t outer_turns;      /* of the outermost loop, that it has lived through */
};

struct holders {
    struct holder *at;
    size_t count;
};

/* They may overlap. There is room for one more than the most that are judged. */
struct holders holders_find(const struct evidence *e);
/* The fastest growing first. */
void holders_sort(struct holders *holders);
/* Garbage cannot, nor what has no lasting path. */
bool holders_can_be(const struct retention *r, uint32_t vertex);
/* As far as one census shows it: without a trend or a rate. */
struct holder holders_at(const struct retention *r, uint32_t vertex);
/* Whether a container's bytes for each item keep rising. */
bool holders_do_items_grow(const struct evidence *e, struct sighting last);
/* With the trend of its bytes, whether or not it has gained members. */
struct holder holders_by_bytes(const struct evidence *e, struct sighting last);
/* The inner one's vertex in the outer one's census, or 0 if it does not lie there. */
uint32_t holders_vertex_within(const struct holder *inner, const struct holder *outer);
/* Whether most of its bytes are tensors' data. */
bool holders_is_tensors(const struct holder *holder);
uint64_t holders_bytes_with(const struct holder *holder, uint64_t items);
/* A bound is none if memory would be full first. */
void holders_drop_unfit_bound(const struct evidence *e, struct holder *holder);
/* Whether it is a threading.local, or its table of threads. */
bool holders_is_thread_local(const struct holder *holder);

#endif
