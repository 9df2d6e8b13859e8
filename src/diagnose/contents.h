/* contents.h: what a holder holds, found by following its heaviest children. */
#ifndef CAULK_CONTENTS_H
#define CAULK_CONTENTS_H

#include "diagnose/holders.h"
#include "diagnose/finding.h"

struct contents {
    const struct holder *holder;
    const struct retention *r;
    const struct amounts *all;
    const char *name;  /* the holder's short path */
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
bool contents_are_models(const struct contents *c);
/* For the standard library's own containers, which a user must not simply empty. Else MESSAGE_NONE. */
enum message_kind contents_owners_remedy(const struct contents *c);

/* Whether the holder, or anything on the heaviest way down from it, is of the class with this name. */
bool contents_lead_through(const struct contents *c, const char *type);
/* Whether the holder, or anything above it, is of the class with this name. */
bool contents_lie_in(const struct contents *c, const char *type);

/* Whether the holder grows without a bound. */
bool contents_grow(const struct contents *c);
/* The nodes and tensors that it holds, as a message that lives in the evidence's arena. */
const struct message *contents_graphs(const struct evidence *e, const struct contents *c);

/* Starts a finding about the holder: sizes, holder paths, the device and where the memory was allocated. The message
 * gets the holder's bytes and rate, and its name unless it has one. A leak becomes a waste if the rise is bounded. */
struct finding *contents_finding(const struct evidence *e, const struct contents *c, struct message what,
                                 uint32_t target);
/* Whether what keeps the payload is a line that writes it to a module's attribute, and no constructor does that. */
bool contents_are_attributes(const struct evidence *e, const struct contents *c);
/* Sets the keeping line to that one, or else to the one that adds to the holder. */
void contents_blame(const struct evidence *e, const struct contents *c, struct finding *finding);
/* Advises `.method()` on the payload, in the keeping statement where that can be rewritten. */
void contents_advise_call(const struct evidence *e, const struct contents *c, struct finding *finding,
                          enum message_kind remedy, const char *method);
/* Whether the group is of tensors that were made by joining others. */
bool contents_are_joined(const struct evidence *e, const struct rec_group *group);

#endif
