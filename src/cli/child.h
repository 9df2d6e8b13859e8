/* child.h: does a piece of work in a child process, and waits for it. */
#ifndef CAULK_CHILD_H
#define CAULK_CHILD_H

struct arena;
struct err;
struct value;

/* Returns the child's status as waitpid gives it, or -1. Its exit status is the function's result. */
int child_call(int (*function)(const void *context), const void *context);
/* Runs a script of caulk's package, where no module of the user's can be imported. `second` may be NULL. The script
 * prints a table as base/value.h describes it, or nothing. *out lives in the arena, and is NULL for nothing. */
int child_run_script(struct arena *arena, const char *script, const char *first, const char *second, struct value **out,
                     struct err *err);
/* Has Python read a file of a kind that _documents.py knows: "json" or "config". *out may become NULL. */
int child_read_document(struct arena *arena, const char *kind, const char *path, struct value **out, struct err *err);

#endif
