/* phrasing.h: the sentences and choices that the text report and the page share. Strings live in the arena. */
#ifndef CAULK_PHRASING_H
#define CAULK_PHRASING_H

#include "diagnose/diagnosis.h"
#include "report/terminal.h"

/* Read as: claim, sequel, and the detail in parentheses. The last two may be "". */
struct headline {
    enum style style;
    const char *claim, *sequel, *detail;
};

struct headline phrasing_headline(struct arena *arena, const struct diagnosis *d);
/* "307 kB a step, 100% of the growth" */
const char *phrasing_rate(struct arena *arena, const struct diagnosis *d, const struct finding *leak);
/* The fact's text, with its step where the run went on after it was measured. */
const char *phrasing_fact(struct arena *arena, const struct diagnosis *d, const struct finding *finding,
                          const struct fact *fact);
/* Whether the memory was made on another line than the one that keeps it. */
bool phrasing_is_made_elsewhere(const struct finding *finding);
/* Whether the run died with enough in tensors for the peak to explain it. */
bool phrasing_peak_leads(const struct diagnosis *d);
/* Whether enough of the growth has no finding to be worth saying. */
bool phrasing_has_unexplained(const struct diagnosis *d);

/* Whether it died although enough steps had shown no growth. */
bool phrasing_died_level(const struct diagnosis *d);

#endif
