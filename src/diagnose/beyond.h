/* beyond.h: what the kernel saw rise in this process, and no allocator accounts for. */
#ifndef CAULK_BEYOND_H
#define CAULK_BEYOND_H

#include "diagnose/holders.h"

struct beyond {
    struct trend bytes;      /* its rate is 0 if there is none */
    enum message_kind place; /* the finding that says where they are */
    struct handles handles;
    bool bytes_have_owner, handles_have_owner;
};

/* Whatever a growing holder's objects own is added to that holder. */
struct beyond beyond_measure(const struct evidence *e, struct holders *holders);

#endif
