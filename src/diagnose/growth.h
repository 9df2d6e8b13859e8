/* growth.h: applies the rules to one clock's steps, and decides which of their findings stand. */
#ifndef CAULK_GROWTH_H
#define CAULK_GROWTH_H

#include "diagnose/contents.h"

/* Adds findings and sets the diagnosis's rates of growth. */
void growth_judge(const struct evidence *e);
/* For a lesser loop after the main one, such as a final evaluation: only what is wrong however long it lasts. */
void growth_judge_later_loop(const struct evidence *e);
/* Adds the finding of the first rule that takes the holder. */
struct finding *growth_classify(const struct evidence *e, const struct contents *c);

#endif
