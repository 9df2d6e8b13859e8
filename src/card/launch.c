#include "card/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"
#include "card/record.h"

#define DRIVER "libcuda.so.1"

int card_prepare(const struct card_launch *launch, struct err *err)
{
    static const char *const names[] = {DRIVER, "libcuda.so", "libnvidia-ml.so.1", "libnvidia-ml.so"};
    if (strpbrk(launch->folder, ": ;"))
        return err_set(err, -EINVAL, "no library can be preloaded from %s, which has a space, colon or semicolon",
                       launch->folder);
    if (access(launch->library, R_OK)) return err_errno(err, "cannot use %s", launch->library);
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(path, sizeof path, "%s/%s", launch->folder, names[i]);
        if (symlink(launch->library, path) && errno != EEXIST) return err_errno(err, "cannot make %s", path);
    }
    /* A process left from an earlier run may still have the old file mapped. */
    snprintf(path, sizeof path, "%s/" CARD_RECORD_NAME, launch->folder);
    unlink(path);
    return file_write(path, O_CREAT | O_EXCL, 0600, "", 0, err);
}

static int put_first(const char *variable, const char *path)
{
    const char *others = getenv(variable);
    struct text list = {0};
    text_put(&list, path);
    if (others && others[0]) text_printf(&list, ":%s", others);
    int result = setenv(variable, text_str(&list), 1);
    text_free(&list);
    return result;
}

int card_enter(const struct card_launch *launch, struct err *err)
{
    char driver[PATH_MAX], record[PATH_MAX];
    snprintf(driver, sizeof driver, "%s/" DRIVER, launch->folder);
    snprintf(record, sizeof record, "%s/" CARD_RECORD_NAME, launch->folder);
    bool failed = put_first("LD_PRELOAD", driver) || put_first("LD_LIBRARY_PATH", launch->folder) ||
                  setenv("TRITON_LIBCUDA_PATH", launch->folder, 1) || setenv(CARD_VARIABLE, launch->spec, 1) ||
                  setenv(CARD_RECORD_VARIABLE, record, 1) ||
                  (launch->is_unlimited ? setenv(CARD_UNLIMITED_VARIABLE, "1", 1) : unsetenv(CARD_UNLIMITED_VARIABLE));
    return failed ? err_errno(err, "cannot set the environment of the simulated card") : 0;
}
