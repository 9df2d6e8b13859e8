#include "capture/core/lock.h"

atomic_bool lock_taken_;
THREAD_LOCAL bool lock_mine_;
