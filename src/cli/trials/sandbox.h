/* sandbox.h: runs one trial of the program where it leaves no mark.
 *
 * A trial's folder has `traces`, `results`, `tmp`, `stdout`, `stderr`, and `files` with the rest of what
 * base/isolation_settings.h lists. It has the same path in every trial, so that a path which the program prints does
 * not differ. */
#ifndef CAULK_SANDBOX_H
#define CAULK_SANDBOX_H

#include <signal.h>

#include "base/arena.h"
#include "cli/isolation/isolation.h"
#include "cli/program.h"
#include "cli/simulate/machine.h"

struct sandbox {
    const char *scratch, *trial; /* folders */
    const char *folder;          /* the current one */
    struct install install;
    struct machine machine; /* zeroed for the real one */
    bool is_unlimited;      /* these two as in struct machine_run, for the next trial */
    uint64_t withheld;
    bool allows_network;
    struct isolation isolation; /* of the latest trial */
    double tool_seconds;        /* how long sandbox_run_tool waits */
    sigset_t old_mask;
    int interruption; /* the signal that asked caulk to end, or 0 */
    struct arena arena;
};

/* Until sandbox_close, signals that would end caulk set `interruption` and end the running trial. */
int sandbox_open(struct sandbox *out, const struct machine *machine, bool allows_network, struct err *err);
/* Removes the scratch folder. After an interruption, it ends caulk by that signal. */
void sandbox_close(struct sandbox *sandbox);
/* In the trial's folder, and in the one above it, which outlasts a reset. */
const char *sandbox_path(struct sandbox *sandbox, const char *name);
const char *sandbox_scratch_path(struct sandbox *sandbox, const char *name);
/* Empties the trial's folder. */
int sandbox_reset(struct sandbox *sandbox, struct err *err);

/* Asked about five times a second. True ends the trial at once. */
typedef bool sandbox_watcher(void *context, double seconds);

struct sandbox_outcome {
    struct rec_end end;
    bool was_cut;
    double seconds, processor_seconds;
};

struct sandbox_command {
    const struct program *program;
    const char *const *environment; /* NAME=VALUE up to a NULL, added to caulk's own; may be NULL */
    bool records_outputs;           /* of modules: see caulk_trial.py */
};

/* No process of the trial outlives the call. -EPERM if it had to be stopped, because it could not be held back. */
int sandbox_run(struct sandbox *sandbox, const struct sandbox_command *command, sandbox_watcher *watcher, void *context,
                struct sandbox_outcome *out, struct err *err);
/* Runs a module of caulk's own in the scratch folder. -EIO if it fails, with its last line on stderr as the error, or
 * if it takes too long. */
int sandbox_run_tool(struct sandbox *sandbox, const char *module, struct err *err);

#endif
