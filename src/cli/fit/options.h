/* options.h: runs the program as it is and, if that does not fit, finds the changes with which it does. */
#ifndef CAULK_CLI_FIT_OPTIONS_H
#define CAULK_CLI_FIT_OPTIONS_H

#include "cli/fit/fitting.h"

int options_find(struct fitting *fitting, struct err *err);

#endif
