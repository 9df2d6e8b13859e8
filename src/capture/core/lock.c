#include "capture/core/lock.h"

#include "base/lasting.h"

LASTING atomic_bool lock_taken_;
THREAD_LOCAL bool lock_mine_;
void (*lock_catch_up)(void);
