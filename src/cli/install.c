#include "cli/install.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/util.h"

#define PYTHON "python" CAULK_PYTHON_VERSION

static const char *find_package(struct arena *arena, const char *prefix)
{
#ifdef CAULK_EDITABLE_PACKAGE
    if (!access(CAULK_EDITABLE_PACKAGE "/_boot/sitecustomize.py", R_OK)) return CAULK_EDITABLE_PACKAGE;
#endif
    /* A virtual environment or --user; Fedora; Debian's own Python; pip's --target. */
    static const char *const places[] = {"lib/" PYTHON "/site-packages", "lib64/" PYTHON "/site-packages",
                                         "lib/" PYTHON "/dist-packages", "."};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *folder = arena_printf(arena, "%s/%s/caulk", prefix, places[i]);
        if (!access(arena_printf(arena, "%s/_boot/sitecustomize.py", folder), R_OK)) return folder;
    }
    return NULL;
}

int install_find(struct arena *arena, struct install *out, struct err *err)
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return err_errno(err, "cannot find caulk's own executable");
    const char *folder = arena_printf(arena, "%s", dirname(self));
    out->package = find_package(arena, dirname(self));
    if (!out->package)
        return err_set(err, -ENOENT,
                       "the caulk package for Python " CAULK_PYTHON_VERSION
                       " is not installed beside %s; to run caulk from another folder, link to it rather than copy it, "
                       "or else reinstall it",
                       folder);
    if (strchr(out->package, ':'))
        return err_set(err, -EINVAL, "caulk is installed under %s, and PYTHONPATH cannot hold a colon", folder);
    out->boot_folder = arena_printf(arena, "%s/_boot", out->package);

    /* In a virtual environment `python` is the name that the user would have run. Elsewhere it may be another version.
     */
    bool is_virtual = !access(arena_printf(arena, "%s/../pyvenv.cfg", folder), F_OK);
    out->python = arena_printf(arena, "%s/%s", folder, is_virtual ? "python" : PYTHON);
    if (!is_virtual && access(out->python, X_OK)) out->python = PYTHON;
    return 0;
}
