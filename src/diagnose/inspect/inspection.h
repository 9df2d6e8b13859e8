/* inspection.h: the answer to `caulk.census` or `caulk.why`, drawn from a trace's last census. */
#ifndef CAULK_INSPECTION_H
#define CAULK_INSPECTION_H

#include "diagnose/evidence.h"

/* Whose a root is. Routes are listed in this order. */
enum keeper_kind {
    KEEPER_VARIABLE,
    KEEPER_RESULTS,   /* a notebook's Out, _ and _5 */
    KEEPER_TRACEBACK, /* sys.last_value and its like */
    KEEPER_SHELL,     /* IPython's own copies of either */
    KEEPER_LIBRARY,
    KEEPER_GARBAGE,
    KEEPER_NATIVE,
};

struct holding {
    enum keeper_kind kind;
    const char *name;
    const char *description;    /* its type, and what it keeps */
    const char *path, *made_at; /* of most of that; made_at may be NULL */
    const char *advice;         /* may be NULL */
    uint64_t bytes, freed_bytes;
};

/* A way from a root to the subject. */
struct route {
    enum keeper_kind kind;
    const char *path, *scope; /* scope may be NULL */
    size_t length;
    bool is_expression;  /* it can be typed as it stands */
    bool is_in_snapshot; /* of a frame's variables, which locals() or a debugger has made */
    bool is_certain;     /* else it passes through a group of which it is known to reach only a part */
};

struct inspection {
    bool is_partial;

    /* Without a subject. */
    uint64_t tensor_bytes, other_bytes;
    VEC(struct sized_text) devices;
    VEC(struct holding) holdings; /* the largest first */

    /* With one. */
    const char *subject_type; /* NULL without */
    const char *contents, *made_at;
    uint64_t freed_bytes, shared_bytes;
    VEC(struct route) routes;
    VEC(const char *) advice;
    VEC(struct sized_text) parts, sharers;

    struct diagnosis strings; /* only its arena is used */
};

/* The trace must have a census. */
void inspection_of(struct inspection *out, const struct trace *trace);
void inspection_free(struct inspection *inspection);

/* For the files of this folder. */
void inspection_list_holdings(const struct evidence *e, struct inspection *out);
void inspection_find_routes(const struct evidence *e, uint32_t subject, struct inspection *out);
enum keeper_kind inspection_kind(const struct retention *r, uint32_t root);
/* Such as "4 MB of parameters, 4 MB of gradients", or "" for next to nothing. */
const char *inspection_describe(const struct evidence *e, const struct amounts *amounts);
/* The end of the way through the heaviest children. Sets *made_at, to NULL if that is unknown. */
uint32_t inspection_descend(const struct evidence *e, uint32_t vertex, const char **made_at);
/* How to make this kind of root let go, or NULL where that is up to the program. */
const char *inspection_remedy(const struct retention *r, enum keeper_kind kind);

#endif
