/* usage.h: the figures of the headline: how much memory is in use, and how fast that grows. */
#ifndef CAULK_USAGE_H
#define CAULK_USAGE_H

#include "diagnose/holders.h"

/* Fills the diagnosis's chart, and its first and last figures. */
void usage_chart(const struct evidence *e, struct series in_use);
/* The same for all kinds of memory together, with their peak and the pace of the steps. */
void usage_summarise(const struct evidence *e);
/* Where there is a leak: measures the total rate apart from the findings, and what they leave of it. */
void usage_set_rates(const struct evidence *e, const struct holders *holders, double beyond_ledger);

#endif
