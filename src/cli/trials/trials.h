/* trials.h: runs variants of the program for a bounded number of steps, where they leave no mark, and gathers what
 * they are judged by. It works alike on real hardware and on a simulated card. */
#ifndef CAULK_TRIALS_H
#define CAULK_TRIALS_H

#include "cli/config.h"
#include "cli/steer.h"
#include "cli/trials/sandbox.h"
#include "fix/patch.h"
#include "fix/proof.h"

struct trials_options {
    struct program program;
    struct machine machine;
    uint64_t steps; /* 0 lets the first trial settle it */
    bool allows_network;
};

struct trials {
    struct program program;
    struct sandbox sandbox;
    struct config config;
    uint64_t last_step;   /* of every trial; 0 while the program runs to its end */
    double patience;      /* seconds until a trial counts as hung; 0 until the original has run */
    bool records_outputs; /* of modules, in a program that has no loss to compare */
    size_t count;
};

/* How a trial differs from the program as it is. Any part but the label may be NULL. */
struct variant {
    const char *label;
    const struct patch *patch;      /* changed files, of any kind */
    const struct patch *marked;     /* runs in its place: the same with caulk's marks, which no finding quotes */
    const struct program *program;  /* other arguments */
    const char *const *environment; /* NAME=VALUE, up to a NULL */
    steer_test *is_enough;          /* stops it before the last step */
    bool ignores_files;             /* what it printed and wrote is not read */
};

/* The caller closes *out whatever the result. See sandbox_open and sandbox_close for what becomes of signals. */
int trials_open(struct trials *out, const struct trials_options *options, struct err *err);
void trials_close(struct trials *trials);

/* The first, of the program as it is. It settles how long all the others run. */
int trials_run_original(struct trials *trials, struct trial *out, struct err *err);
/* A program that fails is no error: see out->failure. -EPERM if it could not be held back or waits for a server, and
 * -EINTR after a signal. The caller frees *out whatever the result. The trial's folder stays until the next one. */
int trials_run(struct trials *trials, const struct variant *variant, struct trial *out, struct err *err);
/* Runs only until the probes in the sources have seen enough. What they saw stays in the trial's folder. */
int trials_probe(struct trials *trials, const char *label, const struct patch *probed, struct err *err);
/* Prints the trial's line on stderr, in place of its progress. */
void trials_tell(const struct trial *trial, bool is_good, const char *outcome);
/* Prints the end of what it wrote on stderr. */
void trials_show_errors(const struct trial *trial);

#endif
