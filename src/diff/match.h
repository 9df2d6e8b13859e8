/* match.h: whether two findings of different runs are the same fault, after its code has been edited or moved. */
#ifndef CAULK_MATCH_H
#define CAULK_MATCH_H

#include "diagnose/diagnosis.h"

/* 0 if they are not. Otherwise higher for more agreement, so that each finding can take its best match. */
double match_score(const struct finding *before, const struct finding *after);

#endif
