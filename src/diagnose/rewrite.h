/* rewrite.h: the user's own statement with a fix applied. Each returns NULL where the statement has another form. */
#ifndef CAULK_REWRITE_H
#define CAULK_REWRITE_H

#include "diagnose/source.h"

/* Puts `.method()` after a part of the statement. For "item", conversions that it makes needless are dropped. */
const char *rewrite_call_on(struct arena *arena, const char *statement, struct span part, const char *method);
/* Removes `keyword=...` from the call that ends the statement. */
const char *rewrite_without_keyword(struct arena *arena, const char *statement, const char *keyword);
/* `self._scores = x` becomes `scores = x`. */
const char *rewrite_as_local(struct arena *arena, const char *statement);
/* `total += term` becomes `(term).backward()`. */
const char *rewrite_as_backward(struct arena *arena, const char *statement);

#endif
