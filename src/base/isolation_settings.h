/* isolation_settings.h: what the executable, which isolates a program, and the library in that program agree on.
 *
 * CAULK_ISOLATION names a folder that has:
 *   settings  a struct isolation_settings
 *   files     a mirror of /, with each file that was written or patched
 *   gone      a mark for each real file that was removed
 *   renamed   links to the new names of real files
 *   pending   the pages that were written through mappings of files that have no copy
 *   owned     a mark for each socket and System V object that the program made
 *   loop      a link to itself
 *   refused   a line for each call that failed because it would have reached a server
 *   stopped   why the program could not go on */
#ifndef CAULK_ISOLATION_SETTINGS_H
#define CAULK_ISOLATION_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define ISOLATION_VARIABLE "CAULK_ISOLATION"
#define ISOLATION_LIBRARY "libtrial.so"
/* The end of the reason for a stop, after the name of a process that the kernel's filter has ended. */
#define ISOLATION_UNGUARDED                                                                                            \
    "was about to change a file, use the network or send a signal, and caulk cannot hold that back in an executable "  \
    "that is static, is written in Go, or ignores LD_PRELOAD"

enum { ISOLATION_MAX_DIRECT = 4 };

/* No path has a link in it. */
struct isolation_settings {
    int launcher;                /* every process of the program descends from this one */
    _Atomic uint64_t generation; /* rises with each change to the overlay's folders */
    bool allows_network;
    char shared[64];        /* /dev/shm, or "" if nothing can be written there */
    char shared_mirror[96]; /* a second mirror of /, in memory, for `shared` alone. `files` links to it. */
    char direct[ISOLATION_MAX_DIRECT][PATH_MAX]; /* folders that are really written */
};

enum owned_kind { OWNED_SEGMENT = 1, OWNED_SEMAPHORES, OWNED_QUEUE, OWNED_SOCKET };

/* In hexadecimal, the name of an object's mark in `owned`. */
static inline uint64_t owned_key(enum owned_kind kind, uint32_t id)
{
    return (uint64_t)kind << 32 | id;
}

/* The filter lets a guarded system call pass if its sixth argument has this in its upper half, and the sum of the
 * call's number and first two arguments in its lower half. The sum keeps a pass that was left in a register from
 * serving another call. This guards against accidents, not against a program that means to get out. */
#define ISOLATION_PASS UINT32_C(0xca017a55)

#endif
