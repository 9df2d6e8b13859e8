/* search.h: finds the line that keeps the memory, by looking at the suspects between the lines of the user's code.
 *
 * Lines are traced only while a suspect is rising and its line is unknown, within a budget. Needs the GIL. */
#ifndef CAULK_SEARCH_H
#define CAULK_SEARCH_H

#include "capture/census/tree.h"

/* Also looks for the line that writes the attribute leading to this twig, on any instance of its owner's type. */
void search_attribute(const struct tree *tree, uint32_t twig, uint64_t holder_key);
/* Starts or stops tracing as needed. Called at each step. */
void search_step(void);
void search_stop(void);
void search_forget(void);

#endif
