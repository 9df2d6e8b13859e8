/* anatomy.h: reads the trace's anatomies for the rules about the peak. */
#ifndef CAULK_DIAGNOSE_ANATOMY_H
#define CAULK_DIAGNOSE_ANATOMY_H

#include "diagnose/moment.h"

uint64_t anatomy_bytes(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category);
/* Of those, what was made before the step began. */
uint64_t anatomy_old_bytes(const struct evidence *e, const struct rec_anatomy *anatomy, enum category category);

/* The group with this key in the anatomy's census or, failing that, in the latest before it. `r` is NULL if none has
 * it. */
struct sighting anatomy_find(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key);
/* The same, but the tensor rather than its graph, and the container rather than its element. */
struct sighting anatomy_find_holder(const struct evidence *e, const struct rec_anatomy *anatomy, uint64_t key);

/* An empty list with room for one entry for each part and each finding, and some more. */
struct sized_texts anatomy_new_list(const struct evidence *e, const struct rec_anatomy *anatomy);
void anatomy_list(const struct evidence *e, struct sized_texts *list, struct message entry, uint64_t bytes);

/* Each fills its share of the diagnosis's peak. Cures come last, as they draw on the findings. */
void anatomy_describe(const struct evidence *e, const struct rec_anatomy *anatomy);
void tables_name_phases(const struct evidence *e);
void tables_fill(const struct evidence *e, const struct rec_anatomy *anatomy);
void weighing_fill(const struct evidence *e, const struct rec_anatomy *anatomy);
void cures_list(const struct evidence *e, const struct rec_anatomy *anatomy);

#endif
