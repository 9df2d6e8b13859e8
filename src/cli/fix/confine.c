#include "cli/fix/confine.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"

static void add_cache(struct arena *arena, struct text *list, const char *folder, const char *project)
{
    char real[PATH_MAX];
    if (!folder || folder[0] != '/' || !realpath(folder, real) || strchr(folder, ':') || strchr(real, ':')) return;
    if (!real[1] || str_starts(arena_printf(arena, "%s/", project), arena_printf(arena, "%s/", real))) return;
    text_printf(list, ":%s:%s", folder, real);
}

const char *confine_direct_folders(struct arena *arena, const char *scratch, const char *project)
{
    static const char *const caches[] = {"huggingface", "torch", "torch_extensions", "matplotlib", "fontconfig"};
    static const char *const variables[] = {"HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME"};
    const char *home = getenv("HOME"), *cache = getenv("XDG_CACHE_HOME");
    if (!cache || cache[0] != '/') cache = arena_printf(arena, "%s/.cache", home ? home : "");
    struct text list = {0};
    text_printf(&list, "/dev:/proc:/sys:%s", scratch);
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        add_cache(arena, &list, arena_printf(arena, "%s/%s", cache, caches[i]), project);
    for (size_t i = 0; i < COUNT_OF(variables); i++) add_cache(arena, &list, getenv(variables[i]), project);
    return arena_take(arena, &list);
}

/* Spelled out, since the kernel headers of the oldest supported systems lack them. */
enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, ASK_VERSION = 1, RULE_PATH_BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, REMOVE_AND_MAKE = 0x1ff0, MAKE_SOCKET = 1 << 9, REFER = 1 << 13, TRUNCATE = 1 << 14 };

struct __attribute__((packed)) path_beneath {
    uint64_t allowed;
    int32_t folder;
};

void confine_writes(struct arena *arena, const char *direct_folders)
{
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    if (version < 2) return;
    uint64_t writes = WRITE_FILE | (REMOVE_AND_MAKE & ~MAKE_SOCKET) | REFER | (version >= 3 ? TRUNCATE : 0);
    long rules = syscall(CREATE_RULESET, &writes, sizeof writes, 0);
    if (rules < 0) return;
    char *rest = arena_printf(arena, "%s", direct_folders);
    for (const char *path; (path = strsep(&rest, ":"));) {
        struct path_beneath rule = {writes, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
        if (rule.folder < 0) continue;
        syscall(ADD_RULE, rules, RULE_PATH_BENEATH, &rule, 0);
        close(rule.folder);
    }
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) syscall(RESTRICT_SELF, rules, 0);
    close((int)rules);
}
