/* spans.h: the stretches of a program that it has named with `caulk.phase`, and the tensor memory of each.
 *
 * Figures are those of the peak's device, summed over all the times that a name was entered. A name that is entered
 * again before it is left, by recursion or on another thread, counts as one stretch. */
#ifndef CAULK_SPANS_H
#define CAULK_SPANS_H

#include "capture/ledger/peak.h"
#include "trace/writer.h"

enum { MAX_SPANS = 64 };

struct spans {
    uint64_t open; /* a bit for each */
    unsigned count;
    /* What the peak's window had allocated at the last look. */
    struct allocated {
        uint64_t window, device, bytes;
    } last;
    struct named_span {
        struct rec_span facts;
        uint64_t depth, live_at_entry, published_entries;
    } at[MAX_SPANS];
};

/* Under the lock, while any is open. */
void spans_note_allocation(struct spans *spans, const struct peak *peak);

/* The rest need the GIL, and take the lock. Returns what to give to spans_leave. */
unsigned spans_enter(struct spans *spans, const struct peak *peak, struct writer *writer, const char *name);
/* Accepts any number. */
void spans_leave(struct spans *spans, const struct peak *peak, unsigned number);
void spans_publish(struct spans *spans, struct writer *writer);

#endif
