/* sized.h: short lists of things with their sizes, such as the parts of a peak. */
#ifndef CAULK_SIZED_H
#define CAULK_SIZED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a remedy alone would make a job that died fit. */
enum sufficiency { SUFFICIENCY_UNASKED, SUFFICIENCY_ENOUGH, SUFFICIENCY_PERHAPS, SUFFICIENCY_NOT_ENOUGH };

struct sized_text {
    uint64_t bytes;
    const char *text;
    const struct message *message; /* that the text was made from; may be NULL */
    enum sufficiency sufficiency;  /* these two are of a remedy */
    unsigned harm;                 /* as of its knob */
};

struct sized_texts {
    struct sized_text *at; /* the largest first */
    size_t count;
};

/* Adds to the entry with that text, or appends one, for which the list must have room. */
void sized_add(struct sized_texts *list, struct sized_text entry);
void sized_sort(struct sized_texts *list);
/* Compares two sized texts, for sorting. */
int sized_order(const void *a, const void *b);

#endif
