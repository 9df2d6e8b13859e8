/* config.h: finds the [tool.caulk] table of pyproject.toml, which python/caulk/_documents.py reads. */
#ifndef CAULK_CONFIG_H
#define CAULK_CONFIG_H

#include "gate/accept.h"

/* Reads `path`, or if that is NULL the nearest pyproject.toml that has the table, from the current folder up to the
 * root of its repository. The caller frees the config whatever the result. */
int config_load(struct config *out, const char *path, struct err *err);
void config_free(struct config *config);

#endif
