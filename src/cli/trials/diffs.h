/* diffs.h: a patch as a unified diff, which python/caulk/fix/diffs.py has difflib make. */
#ifndef CAULK_DIFFS_H
#define CAULK_DIFFS_H

#include "cli/trials/sandbox.h"
#include "fix/patch.h"
#include "report/terminal.h"

struct diffs {
    struct text exact;         /* the files' own bytes, for `git apply` and `patch -p1` */
    bool has_secret;           /* in `exact`, on a line without which it would not apply */
    const char *shown, *brief; /* in UTF-8 and with secrets masked; `brief` has one line of context */
};

/* Its paths start from patch_root. The texts live in the arena. */
int diffs_make(struct sandbox *sandbox, struct arena *arena, const struct patch *patch, struct diffs *out,
               struct err *err);
/* The same, as if `folder` were the current one. */
int diffs_make_from(struct sandbox *sandbox, struct arena *arena, const struct patch *patch, const char *folder,
                    struct diffs *out, struct err *err);
/* In colour, with each line indented. */
void diffs_put(struct terminal *t, const char *diff, int indent);

#endif
