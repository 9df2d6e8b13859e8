/* lines.h: which line of the user's keeps a holder's memory. */
#ifndef CAULK_LINES_H
#define CAULK_LINES_H

#include "diagnose/evidence.h"

/* The line most often seen to add to the holder, or 0. Its package's line is the one most often seen beneath it. */
uint64_t lines_that_adds(const struct evidence *e, uint64_t key);
/* The line most often seen to write an attribute below the holder, or 0. Sets *attribute_key. */
uint64_t lines_that_writes(const struct evidence *e, uint64_t key, uint64_t *attribute_key);
/* From the source alone: the line that has the name inside __getitem__ or __iter__. */
struct location lines_that_loads(const struct evidence *e, const char *name);
/* From the source alone: the line that passes the function to a call, without calling it. */
struct location lines_that_hands_over(const struct evidence *e, const char *function);
/* From the source alone, and nearest to `near`: a line of code that has the word, one that has both, and one that calls
 * the function. */
struct location lines_with_word(const struct evidence *e, const char *word, const struct location *near);
struct location lines_with_words(const struct evidence *e, const char *word, const char *other,
                                 const struct location *near);
struct location lines_that_calls(const struct evidence *e, const char *function, const struct location *near);
/* Likewise, one that puts an item into the container with that name, and one that takes one out. */
struct location lines_that_stores(const struct evidence *e, const char *name, const struct location *near);
struct location lines_that_removes(const struct evidence *e, const char *name, const struct location *near);
/* The line that has this text, if only one has. */
struct location lines_with_text(const struct evidence *e, const char *text);
/* Another line of the same file. */
struct location lines_beside(const struct evidence *e, const struct location *at, uint64_t line);
/* The line most often seen to open a handle that stayed open, or 0. */
uint64_t lines_that_opens(const struct evidence *e, enum handle_kind kind);
/* The last line that was seen to call TorchScript's compiler, or 0. */
uint64_t lines_that_compiles(const struct evidence *e);
/* Makes the site the finding's keeping line, with the package's beneath it. */
void lines_keep_at(const struct evidence *e, struct finding *finding, uint64_t site);
/* Code from torch.compile does all its storing on its function's first line. If that is the keeping line, moves it to
 * the statement that stores into the holder's name. */
void lines_enter_compiled(const struct evidence *e, struct finding *finding, const struct retention *r,
                          uint32_t holder);
/* Sets the finding's keeping line: the one seen, else one that stores into the holder's name, else `fallback_site`.
 * The last two are marked as inferred. */
void lines_blame(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t holder,
                 uint64_t fallback_site);
/* The whole statement that the location's line is a part of, as rewrite.h takes it. "" if there is none. */
const char *lines_statement(const struct evidence *e, const struct location *at);
/* The text of the location's file, or NULL. */
const char *lines_source(const struct evidence *e, const struct location *at);

#endif
