/* isolation.h: runs a program so that it leaves no mark: its writes go to an overlay, and it reaches no server but
 * those that it starts.
 *
 * Open, fork, enter in the child and exec; wait through isolation_wait; ask what was held back; close. The program's
 * standard streams are the caller's business. base/isolation_settings.h has the layout of the folder. */
#ifndef CAULK_ISOLATION_H
#define CAULK_ISOLATION_H

#include <stddef.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/isolation_settings.h"

struct err;
struct install;

struct isolation_options {
    /* An existing folder to keep the overlay in, which outlives the isolation. NULL for a temporary one. */
    const char *folder;
    /* Existing folders that the program really writes, such as that of its traces. The rest are NULL. */
    const char *direct[ISOLATION_MAX_DIRECT - 1];
    bool allows_network;
};

/* A zeroed one is closed. */
struct isolation {
    const char *folder, *shared_mirror;
    int lock; /* on the shared mirror, if there is one */
    bool owns_folder, allows_network;
    struct arena arena;
};

/* Makes a private folder under $TMPDIR, by a name that has no link in it and that LD_PRELOAD can hold. */
int isolation_make_scratch(struct arena *arena, const char **folder, struct err *err);

/* Fails if this machine cannot hold a program back. The caller closes *out whatever the result. From now on the
 * program's orphans become the caller's children, since descent is what tells its processes from others. */
int isolation_open(struct isolation *out, const struct install *install, const struct isolation_options *options,
                   struct err *err);
/* In the child, as the last thing before exec: it can open no file for writing afterwards. Descriptors above the
 * standard three that could write are turned to /dev/null. Does not return if it fails: see isolation_check. */
void isolation_enter(struct isolation *isolation);
/* waitpid for one child, or with -1 for any, which also notices if it ended because it could not be held back. */
pid_t isolation_wait(struct isolation *isolation, pid_t pid, int *status, int options);

/* -EPERM, with the reason, if the program was stopped before something that could not be held back. */
int isolation_check(struct isolation *isolation, struct err *err);
/* The calls that failed because they would have reached a server, as "connect to 10.0.0.1 port 80, and a look-up of
 * example.com". NULL if there were none. It lives until isolation_close. */
const char *isolation_refused(struct isolation *isolation);
/* Grows with each such call. */
size_t isolation_refusal_mark(struct isolation *isolation);

/* Once the program's processes have ended, removes its shared memory, and the folder if it is a temporary one. */
void isolation_close(struct isolation *isolation);

#endif
