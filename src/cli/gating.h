/* gating.h: the options of the CI gate, which `run` and `report` share. Functions that fail have printed why. */
#ifndef CAULK_GATING_H
#define CAULK_GATING_H

#include "cli/command.h"
#include "cli/config.h"
#include "gate/gate.h"

struct gating {
    struct gate_rules rules;
    bool annotates;
    struct config config;
};

extern const struct command_option gating_option_list[];
#define GATING_ABOUT                                                                                                   \
    "As a gate for CI, it exits with 3 if a check fails, and with 4 if it could not see enough to tell.\n"

/* Takes the options, and reads the config. Returns the exit status. */
int gating_prepare(struct gating *gating, const struct arguments *arguments);
void gating_free(struct gating *gating);

#endif
