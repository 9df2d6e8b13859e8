/* secrets.h: keeps credentials out of traces and messages.
 *
 * A secret is found by the name in front of it, by its place in a URL, by its shape, or because it has been seen
 * before in one of these ways. SECRETS_MASK takes its place. Quotes and line ends stay, so source keeps its line
 * numbers and still parses. Not thread-safe. */
#ifndef CAULK_SECRETS_H
#define CAULK_SECRETS_H

#include "base/text.h"

#define SECRETS_MASK "***"

/* The values that are known to be secret. Zeroed, it knows none. */
struct secrets {
    struct text values;   /* each with its terminator */
    uint64_t environment; /* a fingerprint of the one that was last read */
};

/* Learns from the arguments of this process and of its launcher, and from the environment. A further call is cheap,
 * and sees variables that were set since. */
void secrets_learn_process(struct secrets *secrets);
void secrets_free(struct secrets *secrets);

/* Both learn from the text. If it holds a secret, they append it to *out without that, and return true. Otherwise
 * they append nothing. When memory runs out, they return true and set out->failed. The text must be terminated. */
bool secrets_hide(struct secrets *secrets, const char *text, struct text *out);
/* For Python source, of which only strings and comments can change. */
bool secrets_hide_in_source(struct secrets *secrets, const char *source, struct text *out);

/* For what this process is about to show: changes the text in place, and returns whether it held a secret. */
bool secrets_hide_in_message(struct text *message);

#endif
