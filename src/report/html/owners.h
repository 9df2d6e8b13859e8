/* owners.h: divides one device's memory among a few names, which are the same in every census.
 *
 * Invariant: each group counts towards its nearest ancestor that is an owner, so no byte is counted twice. */
#ifndef CAULK_HTML_OWNERS_H
#define CAULK_HTML_OWNERS_H

#include "report/html/study.h"

enum { MAX_BLAMED_OWNERS = 3, MAX_OWNERS = 7 };
#define OWNER_UNSEEN UINT64_MAX

struct owner {
    const char *name;
    const struct finding *finding; /* NULL if none blames it */
    double scale;   /* a finding also counts the small blocks behind its objects, which a census does not see */
    bool is_beyond; /* only a full census reaches it */
};

/* Those that findings blame come first. */
struct owners {
    uint64_t device;
    struct owner at[MAX_OWNERS];
    size_t count;
    struct map position_of_key; /* plus 1 */
    bool has_nameless_leak;     /* one that no census shows, such as native code's */
};

/* Whether the census can be compared with the others: a whole one, between two steps. */
bool owners_can_use(const struct retention *r);
/* By vertex, the bytes on the device that were first reached through it, but for what only a full census finds. */
uint64_t *owners_subtrees(const struct retention *r, uint64_t device);
/* Of those figures, keeps the ones worth a name: the roots', or where one root holds most, its attributes'. */
void owners_keep_names(const struct retention *r, uint64_t *bytes);

struct owners owners_choose(const struct study *study, uint64_t device);
/* Fills one figure for each owner, and after them one for all other names. */
void owners_measure(const struct owners *owners, const struct retention *r, uint64_t bytes[MAX_OWNERS + 1]);
void owners_free(struct owners *owners);

#endif
