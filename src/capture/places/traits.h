/* traits.h: what a function is for, as far as its name and file tell, and so what a thread is doing.
 *
 * Needs the lock, and not the GIL. */
#ifndef CAULK_TRAITS_H
#define CAULK_TRAITS_H

#include "capture/places/sites.h"

/* A zeroed one is empty. */
struct traits {
    struct known_traits {
        const void *code;
        uintptr_t names; /* a freed code object's address may be reused, but hardly with the same two */
        unsigned traits;
    } codes[512];
};

/* The bits of enum code_trait. `module_call` is the code through which every module is called. */
unsigned traits_of(struct traits *known, struct sites *sites, PyCodeObject *code, const PyCodeObject *module_call);
/* Of the calling thread. */
enum activity traits_activity(struct traits *known, struct sites *sites, const PyCodeObject *module_call);

#endif
