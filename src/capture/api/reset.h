/* reset.h: puts the whole extension back as it was loaded, so that each watch starts as a new process would.
 *
 * It rewrites the extension's own data segment, and so needs to know none of the variables. base/lasting.h marks the
 * exceptions. Needs the GIL. */
#ifndef CAULK_RESET_H
#define CAULK_RESET_H

#include <stdbool.h>

/* The first call, which must come before anything else has run, notes the first values. False if that failed. Later
 * calls restore them and release all memory; watching must be off, and the hooks removed. */
bool reset_extension(void);

#endif
