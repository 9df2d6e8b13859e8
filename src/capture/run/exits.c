#include "capture/cpython/internals.h"

#include "capture/run/exits.h"

#include <unistd.h>

#include "capture/core/got.h"
#include "capture/core/lock.h"
#include "capture/run/lifecycle.h"

/* The interpreter also calls _exit after a failed exec in a vforked child, and from faulthandler's watchdog. */
static void hook_exit(int status)
{
    if (watch.process.pid == (uint64_t)getpid() && !lock_mine_ && Py_IsInitialized() && PyGILState_Check())
        lifecycle_finish();
    _exit(status);
}

void exits_install(void)
{
    static const char *const interpreter[] = {GOT_EXECUTABLE, "libpython3", NULL};
    got_apply(&(struct got_patch){"_exit", (got_function *)hook_exit, 0}, 1, interpreter, NULL);
}
