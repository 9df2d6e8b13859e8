/* secrets.h: keeps credentials out of traces and messages.
 *
 * A secret is found by the name in front of it, by its place in a URL, by its shape, or because it has been seen
 * before in one of these ways. SECRETS_MASK takes its place. Quotes and line ends stay, so source keeps its line
 * numbers and still parses. Not thread-safe. */
#ifndef CAULK_SECRETS_H
#define CAULK_SECRETS_H

#include "base/arena.h"
#include "base/text.h"

#define SECRETS_MASK "***"

/* The values that are known to be secret. Zeroed, it knows none. */
struct secrets {
    struct text values;   /* each with its terminator */
    uint64_t environment; /* a fingerprint of the one that was last read */
};

/* Learns from the arguments of this process and of its launcher, from the scripts among them, and from the environment.
 * A further call is cheap, and sees variables that were set since. */
void secrets_learn_process(struct secrets *secrets);
void secrets_free(struct secrets *secrets);

/* Both learn from the text. If it holds a secret, they append it to *out without that, and return true. Otherwise
 * they append nothing. When memory runs out, they return true and set out->failed. The text must be terminated. */
bool secrets_hide(struct secrets *secrets, const char *text, struct text *out);
/* For Python source, of which only strings and comments can change. */
bool secrets_hide_in_source(struct secrets *secrets, const char *source, struct text *out);

typedef bool secrets_hider(struct secrets *secrets, const char *text, struct text *out);

/* For what the executable is about to show. Returns the very text, also NULL, if that holds no secret. */
static inline const char *secrets_without(struct arena *arena, const char *text, secrets_hider *hide)
{
    struct secrets secrets = {0};
    struct text hidden = {0};
    secrets_learn_process(&secrets);
    if (text && hide(&secrets, text, &hidden)) text = arena_take(arena, &hidden);
    secrets_free(&secrets);
    return text;
}

#endif
