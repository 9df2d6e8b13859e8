/* phrasing.h: the sentences and choices that the views share. Strings live in the arena. */
#ifndef CAULK_PHRASING_H
#define CAULK_PHRASING_H

#include "diagnose/diagnosis.h"
#include "report/passage.h"

/* Read as: claim, sequel, and the detail in parentheses. The last two may be "". */
struct headline {
    enum style style;
    const char *claim, *sequel, *detail;
};

struct headline phrasing_headline(struct arena *arena, const struct diagnosis *d);
/* These two are NULL where there is nothing to say: when memory will be full, and from what to what it went. */
const char *phrasing_forecast(struct arena *arena, const struct diagnosis *d);
const char *phrasing_levels(struct arena *arena, const struct diagnosis *d, bool with_peak);
/* A line for the processes together, and one for each device. */
struct passage phrasing_totals(struct arena *arena, const struct diagnosis *d);
/* Where a finding is, how fast it grows, and its facts. */
struct passage phrasing_details(struct arena *arena, const struct diagnosis *d, const struct finding *finding);
/* The package's line that keeps it, as "timm/utils.py:31 (timm 1.0.9)". NULL if the fault is not a package's. */
const char *phrasing_library(struct arena *arena, const struct finding *finding);
enum style phrasing_style(const struct finding *finding);
/* Whether the memory was made on another line than the one that keeps it. */
bool phrasing_is_made_elsewhere(const struct finding *finding);
/* Whether the run died with enough in tensors for the peak to explain it. */
bool phrasing_peak_leads(const struct diagnosis *d);
/* Whether enough of the growth has no finding to be worth saying. */
bool phrasing_has_unexplained(const struct diagnosis *d);

/* Whether it died although enough steps had shown no growth. */
bool phrasing_died_level(const struct diagnosis *d);

#endif
