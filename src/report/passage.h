/* passage.h: a few labelled lines, which the text report and the page each lay out in their own way. */
#ifndef CAULK_PASSAGE_H
#define CAULK_PASSAGE_H

#include "base/arena.h"
#include "report/terminal.h"

enum { PASSAGE_MAX_LINES = 64 };

struct passage {
    const char *heading; /* may be NULL */
    struct passage_line {
        const char *label; /* "" goes on from the line before */
        const char *text;
    } at[PASSAGE_MAX_LINES];
    size_t count;
};

/* A text of NULL adds nothing. */
static inline void passage_add(struct passage *passage, const char *label, const char *text)
{
    if (text && passage->count < PASSAGE_MAX_LINES) passage->at[passage->count++] = (struct passage_line){label, text};
}

/* After an empty line, with the labels in a column. Nothing for an empty passage. */
void passage_put(const struct passage *passage, struct terminal *t);

#endif
