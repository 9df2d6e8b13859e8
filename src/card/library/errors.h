/* errors.h: failures as CUDA reports them, and the refusal of calls that are not simulated. */
#ifndef CAULK_CARD_ERRORS_H
#define CAULK_CARD_ERRORS_H

#include "card/library/api.h"

/* Every status of the runtime passes through this, to be kept for cudaGetLastError. The driver's do not. */
int runtime_status(int status);
/* Names the call on stderr, in the record and in the text of the error. Returns the status. */
int unsupported(const char *call, int status);

/* Defines a function that only refuses. */
#define UNSUPPORTED(name, status)                                                                                      \
    EXPORT int name(void)                                                                                              \
    {                                                                                                                  \
        return unsupported(#name, status);                                                                             \
    }                                                                                                                  \
    extern int name(void)

#endif
