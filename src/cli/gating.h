/* gating.h: the options of the CI gate, which `run` and `report` share. Functions that fail have printed why. */
#ifndef CAULK_GATING_H
#define CAULK_GATING_H

#include "base/err.h"
#include "gate/config.h"
#include "gate/gate.h"

struct gating {
    struct gate_rules rules;
    bool annotates;
    const char *config_path;
    struct config config;
    struct err fault; /* the first in the options; its message is empty if there is none */
};

extern const char gating_help[];

/* If **args is one of these options, takes it and moves past it. */
bool gating_option(char ***args, struct gating *gating);
/* After the last option: reports any fault in them, and reads the config. Returns the exit status. */
int gating_prepare(struct gating *gating);
void gating_free(struct gating *gating);

#endif
