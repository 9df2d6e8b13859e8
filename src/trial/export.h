/* export.h: defines a function that takes the place of libc's. */
#ifndef CAULK_TRIAL_EXPORT_H
#define CAULK_TRIAL_EXPORT_H

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* Exports replaced_NAME as `symbol`. Going by the symbol keeps clear of how libc's headers declare or redirect it. */
#define ALIAS(name, symbol)                                                                                            \
    EXPORTED extern __typeof__(replaced_##name) exported_##symbol __asm__(#symbol)                                     \
        __attribute__((alias("replaced_" #name)));
#define REPLACE(type, name, ...)                                                                                       \
    static type replaced_##name(__VA_ARGS__);                                                                          \
    ALIAS(name, name)                                                                                                  \
    static type replaced_##name(__VA_ARGS__)

/* libc's own. */
#define NEXT(name)                                                                                                     \
    ((__typeof__(replaced_##name) *)__extension__({                                                                    \
        static void *_Atomic known;                                                                                    \
        if (!known) known = dlsym(RTLD_NEXT, #name);                                                                   \
        (void *)known;                                                                                                 \
    }))

#endif
