/* shareable.h: text for other people's eyes, without the folders of the machine that it comes from.
 *
 * Both accept NULL. The result is the string itself, or lives in the arena. */
#ifndef CAULK_SHAREABLE_H
#define CAULK_SHAREABLE_H

struct arena;

/* For a path or a sentence. A library's file keeps its place in the package, and any other absolute path its name. */
const char *shareable_words(struct arena *arena, const char *string);
/* For source, whose paths are part of its meaning: only a home folder becomes `~`. */
const char *shareable_code(struct arena *arena, const char *string);

#endif
