/* openings.h: finds the line that opens the descriptors, mappings or threads that pile up, or takes the memory that
 * piles up on a card outside PyTorch's allocator.
 *
 * Once one kind has kept rising, the kernel's list of them is read between the user's lines for a few steps. Each new
 * one is put down to the line that has just run, and those that are still open some steps later blame that line.
 * Needs the GIL. */
#ifndef CAULK_OPENINGS_H
#define CAULK_OPENINGS_H

#include "capture/places/sites.h"

#include "base/map.h"
#include "capture/device/devices.h"

struct handle_climb {
    uint64_t step, count; /* where it began */
    uint64_t highest, rises, tries;
};

struct openings {
    const struct devices *devices; /* the owner sets this, and zeroes the rest */
    struct handle_climb climbs[HANDLE_KINDS];
    enum handle_kind kind;  /* that is being sought */
    uint64_t steps, length; /* of that search, so far and in all; the length is 0 between searches */
    uint64_t patience;      /* steps for which it may yet wait to see the first one opened */
    uint64_t spent_us, virtual_bytes;
    /* A handle's number plus 1 -> the site that opened it, or 0. The driver lists no blocks, so each rise of its total
     * is taken for one, numbered from the oldest, with its size above the site. */
    struct map open;
    uint64_t device_bytes;
};

/* May begin a search. `outside` is the memory on cards, or 0 if that was not read. */
void openings_note_sample(struct openings *openings, const struct rec_sample *sample, uint64_t outside);
/* Whether lines are wanted. They are in the first half of a search, as far as the budget goes. */
bool openings_want_lines(const struct openings *openings);
/* After the line at that site has run. */
void openings_look(struct openings *openings, uint32_t site);
/* Ends a search whose steps are over. */
void openings_step(struct openings *openings, uint64_t steps, struct writer *writer);
void openings_free(struct openings *openings);

#endif
