/* natives.h: the native code that samples of malloc show to hold memory. */
#ifndef CAULK_NATIVES_H
#define CAULK_NATIVES_H

#include "diagnose/evidence.h"

/* The caller with the most live memory when samples were last written, or NULL. */
const struct rec_native *natives_heaviest(const struct evidence *e);
/* Without its folder. */
const char *natives_library(const struct evidence *e, const struct rec_native *caller);
/* Whether the callers with that word in their symbol or their library's name have a fair part of the samples that
 * `heaviest` leads. */
bool natives_are_taken_by(const struct evidence *e, const struct rec_native *heaviest, const char *word);
/* Or of a library that PyTorch calls for its operators. */
bool natives_is_pytorchs(const struct evidence *e, const struct rec_native *caller);
bool natives_is_simulated_card(const struct evidence *e, const struct rec_native *caller);
/* For memory that cuDNN has taken. */
struct message natives_remedy_for_plans(const struct evidence *e, const struct rec_native *caller);

#endif
