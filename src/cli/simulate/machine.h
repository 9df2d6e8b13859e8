/* machine.h: the simulated machine that --simulate and --ranks describe, and how a program is put on it. */
#ifndef CAULK_SIMULATE_MACHINE_H
#define CAULK_SIMULATE_MACHINE_H

#include <stdbool.h>

#include "card/record.h"
#include "cli/command.h"
#include "cli/install.h"

/* A zeroed one has no options yet. */
struct machine {
    const char *card_option; /* NULL if it was not given */
    struct card card;
    uint64_t ranks; /* 0 if the program or its launcher decides */
};

/* One run's version of the machine. */
struct machine_run {
    const char *folder; /* existing, and really written by the program */
    const char *notes;  /* a path, likewise */
    bool is_unlimited;
    uint64_t withheld; /* bytes by which each card is smaller */
};

struct diagnosis;

/* Of the fullest card. */
struct demand {
    uint64_t reserved, allocated; /* by PyTorch */
    uint64_t outside, doubt;
    uint64_t refused; /* the last request that the card turned down */
};

extern const struct command_option machine_option_list[];

/* Takes the options. Prints what is wrong, and then returns EXIT_TROUBLE. */
int machine_parse(struct machine *machine, const struct arguments *arguments);
/* The options again, with a space after them; "" if nothing is simulated. */
const char *machine_quoted(struct arena *arena, const struct machine *machine);

int machine_prepare(struct arena *arena, const struct install *install, const struct machine_run *run, struct err *err);
/* In the child, before it is isolated. Does not return if it fails. */
void machine_enter(struct arena *arena, const struct machine *machine, const struct machine_run *run);
/* After the run: fails if the program's Python could not be put on the card, and says why. */
int machine_check_refusal(struct arena *arena, const struct machine_run *run, struct err *err);
struct demand machine_demand(const struct card_outcome *outcome, const struct diagnosis *run);

#endif
