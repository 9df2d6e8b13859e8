#include "capture/core/lock.h"

atomic_bool lock_taken_;
THREAD_LOCAL bool lock_mine_;
void (*lock_catch_up)(void);
