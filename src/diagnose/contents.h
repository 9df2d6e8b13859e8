/* contents.h: what a holder holds, found by following its heaviest children. */
#ifndef CAULK_CONTENTS_H
#define CAULK_CONTENTS_H

#include "diagnose/holders.h"
#include "diagnose/finding.h"

struct contents {
    const struct holder *holder;
    const struct retention *r;
    const struct amounts *all;
    const char *name;  /* the holder's, for a sentence */
    uint32_t element;  /* the holder's heaviest child, or 0 */
    uint32_t payload;  /* the first tensor or array on the way down, or 0 */
    uint32_t graph;    /* the payload's, or one that the way leads to; or 0 */
    uint32_t heaviest; /* the way's end, not entering a graph */
    unsigned flags;    /* of all groups between the holder and the payload */
    uint64_t made_site, made_op, device;
};

struct contents contents_of(const struct holder *holder);
/* Whether the payload's tensors have one element each, going by their size. */
bool contents_are_scalars(const struct contents *c);

/* Starts a finding about the holder: sizes, holder paths, the device and where the memory was allocated. */
struct finding *contents_finding(const struct evidence *e, const struct contents *c, const char *cause,
                                 uint32_t target);
/* Sets the keeping line to the one that writes the payload's attribute, where that is not an element's own state,
 * and else to the one that adds to the holder. True in the first case. */
bool contents_blame(const struct evidence *e, const struct contents *c, struct finding *finding);
/* The keeping statement with `.method()` on the payload, or a sentence that says the same. */
const char *contents_fix_with(const struct evidence *e, const struct contents *c, const struct finding *finding,
                              const char *method);

#endif
