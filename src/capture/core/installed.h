/* installed.h: the modules that an installer has put outside site-packages, as `pip install --target` does.
 *
 * Such a file is listed by the RECORD of a *.dist-info folder in one of the folders above it. The user's own files
 * beside it are not listed, nor are those of an editable install. sys.path plays no part, so it may change at will. */
#ifndef CAULK_INSTALLED_H
#define CAULK_INSTALLED_H

#include <stdbool.h>

/* Only the first question about a file of each folder reads the disk. Safe in a hook, with or without the lock. */
bool installed_has(const char *path);

#endif
