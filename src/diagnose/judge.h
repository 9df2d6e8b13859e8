/* judge.h: applies the rules to one clock's steps, and decides which of their findings stand. */
#ifndef CAULK_JUDGE_H
#define CAULK_JUDGE_H

#include "diagnose/evidence.h"

/* Adds findings and sets the diagnosis's rates of growth. */
void judge_growth(const struct evidence *e);
/* For a lesser loop after the main one, such as a final evaluation: only what is wrong however long it lasts. */
void judge_structure(const struct evidence *e);

#endif
