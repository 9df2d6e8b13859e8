/* largest.h: --vary: the largest values of the program's own arguments with which it fits. */
#ifndef CAULK_CLI_LARGEST_H
#define CAULK_CLI_LARGEST_H

#include "cli/fit/fitting.h"

/* Takes one --vary, whose {NAME} must be among the program's words. */
int largest_add_range(struct fitting *fitting, const char *text, const struct program *program, struct err *err);
/* Raises each name in turn, while the later ones are at their lowest. The answer is the only option. */
int largest_find(struct fitting *fitting, struct err *err);

#endif
