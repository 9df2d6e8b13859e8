/* rewrite.h: the user's own statement with a fix applied.
 *
 * A statement is what source_statement gives: it may have a header such as `if x:`, and parts joined by `;`. The
 * result is all of it, parses by itself, and differs in one place. Each function returns NULL where that is not
 * certain, and the advice is then given in words. */
#ifndef CAULK_REWRITE_H
#define CAULK_REWRITE_H

#include "diagnose/source.h"

/* The one part that stores into the name. Where the statement has no other part, also one that adds to anything or
 * updates anything from itself, because that may be another name for the same. */
struct store_parts rewrite_find_store(const char *statement, const char *name);
/* Puts `.method()` after a part of the statement. For "item", conversions that it makes needless are dropped. */
const char *rewrite_call_on(struct arena *arena, const char *statement, struct span part, const char *method);
/* Removes `keyword=...` from the one call that has it. */
const char *rewrite_without_keyword(struct arena *arena, const char *statement, const char *keyword);
/* `self._scores = x` becomes `scores = x`. */
const char *rewrite_as_local(struct arena *arena, const char *statement, const char *attribute);
/* `total += term` becomes `(term).backward()`. */
const char *rewrite_as_backward(struct arena *arena, const char *statement, const char *name);
/* Puts a lone update in place, such as `average.lerp_(x, 0.1)`, under torch.no_grad(). */
const char *rewrite_without_recording(struct arena *arena, const char *statement);
/* Whether a holder's path is code that can be assigned to or deleted, as `a.b['c']` is and `a[*]` is not. */
bool rewrite_is_target(const char *path);

#endif
