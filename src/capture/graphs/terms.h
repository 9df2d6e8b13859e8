/* terms.h: tells whether a loss is a sum of terms that could each have had a backward pass of their own.
 *
 * That is so when each term's nodes were all made before the next term's began: they then share no node, and nothing
 * later was needed to finish one. The nodes that weight a term count as its own, except for one factor that all terms
 * are given alike at the end. Whether that was known beforehand takes several passes to tell, so it is only recorded.
 * Needs the GIL and layout.reads_graphs. */
#ifndef CAULK_TERMS_H
#define CAULK_TERMS_H

#include "capture/cpython/internals.h"
#include "capture/ledger/ledger.h"

/* Fills the census's fields on sums. False unless there are several such terms, made by one line. */
bool terms_measure(struct ledger *ledger, const void *node, struct rec_census *head);

#endif
