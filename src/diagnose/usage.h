/* usage.h: the figures of the headline: how much memory is in use, and how fast that grows. */
#ifndef CAULK_USAGE_H
#define CAULK_USAGE_H

#include "diagnose/holders.h"

/* Fills the diagnosis's chart, its first and last figures, and what the forecast needs. */
void usage_summarise(const struct evidence *e);
/* Where there is a leak: measures the total rate apart from the findings, and what they leave of it. */
void usage_set_rates(const struct evidence *e, const struct holders *holders, double beyond_ledger);

#endif
