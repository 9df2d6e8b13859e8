/* beyond.h: what the kernel saw rise in this process, and no allocator accounts for. */
#ifndef CAULK_BEYOND_H
#define CAULK_BEYOND_H

#include "diagnose/holders.h"
#include "diagnose/rise.h"

/* From these counts on, a lasting rise of handles is in doubt, and a leak. A pool may start up to 32 threads. */
enum { HANDLES_IN_DOUBT = 8, HANDLES_LEAKED = 40 };

struct beyond {
    struct rise bytes; /* its rate is 0 if there is none */
    enum beyond_place { BEYOND_PINNED, BEYOND_MAPPED, BEYOND_IN_FILES } place;
    struct handles handles;
    bool bytes_have_owner, handles_have_owner;
};

/* Whatever a growing holder's objects own is added to that holder. */
struct beyond beyond_measure(const struct evidence *e, struct holders *holders);

#endif
