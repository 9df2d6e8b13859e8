#include "base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/err.h"
#include "base/file.h"
#include "base/text.h"
#include "base/util.h"
#include "base/vec.h"

enum {
    MAX_DESCENDANTS = 1 << 16,
    STATUS_SIZE = 16384, /* the user's groups come before the sizes, and a directory service may give a thousand */
};

struct path {
    char s[64];
};

static struct path path_of(pid_t pid, const char *file)
{
    struct path path;
    if (pid)
        snprintf(path.s, sizeof path.s, "/proc/%d/%s", pid, file);
    else
        snprintf(path.s, sizeof path.s, "/proc/self/%s", file);
    return path;
}

static const char *value_of(const char *text, const char *field)
{
    const char *found = strstr(text, field);
    return found ? found + strlen(field) + strspn(found + strlen(field), " \t") : "";
}

static uint64_t bytes_of(const char *text, const char *field)
{
    return strtoull(value_of(text, field), NULL, 10) * 1024;
}

bool proc_read_status(pid_t pid, struct proc_status *out)
{
    char text[STATUS_SIZE];
    *out = (struct proc_status){0};
    if (!file_peek(path_of(pid, "status").s, text, sizeof text)) return false;
    const char *name = value_of(text, "Name:");
    memcpy(out->name, name, min_u64(strcspn(name, "\n"), sizeof out->name - 1));
    out->state = *value_of(text, "\nState:");
    out->parent = (pid_t)strtol(value_of(text, "\nPPid:"), NULL, 10);
    out->resident = bytes_of(text, "\nVmRSS:");
    out->peak_resident = bytes_of(text, "\nVmHWM:");
    out->virtual_bytes = bytes_of(text, "\nVmSize:");
    out->own = excess(out->resident, bytes_of(text, "\nRssFile:")) + bytes_of(text, "\nVmSwap:") +
               bytes_of(text, "\nHugetlbPages:");
    out->shared = bytes_of(text, "\nRssShmem:");
    out->data = bytes_of(text, "\nVmData:");
    out->libraries = bytes_of(text, "\nVmLib:");
    out->threads = strtoull(value_of(text, "\nThreads:"), NULL, 10);
    out->caught_signals = strtoull(value_of(text, "\nSigCgt:"), NULL, 16);
    return true;
}

static uint64_t last_number(const char *text, const char *field, int base)
{
    const char *line = value_of(text, field), *tab = memrchr(line, '\t', strcspn(line, "\n"));
    return strtoull(tab ? tab : line, NULL, base);
}

bool proc_read_identity(pid_t pid, struct proc_identity *out)
{
    char text[STATUS_SIZE];
    *out = (struct proc_identity){0};
    if (!file_peek(path_of(pid, "status").s, text, sizeof text)) return false;
    /* Kernels before 4.1 have no NSpid. */
    out->inner_pid = (pid_t)last_number(text, strstr(text, "\nNSpid:") ? "\nNSpid:" : "\nPid:", 10);
    out->leader = (pid_t)last_number(text, "\nTgid:", 10);
    out->tracer = (pid_t)last_number(text, "\nTracerPid:", 10);
    out->uid = (uid_t)last_number(text, "\nUid:", 10);
    out->gid = (gid_t)last_number(text, "\nGid:", 10);
    out->permitted = last_number(text, "\nCapPrm:", 16);
    out->effective = last_number(text, "\nCapEff:", 16);
    return true;
}

/* opendir would take its buffer from malloc. */
bool proc_each_name(const char *folder, proc_name_visitor *visit, void *context)
{
    int fd = TEMP_FAILURE_RETRY(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0) return false;
    _Alignas(struct dirent64) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;) {
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent64, d_name);
            if (name[0] != '.') visit(name, context);
        }
    }
    close(fd);
    return true;
}

static void count_name(const char *name, void *count)
{
    (void)name;
    ++*(uint64_t *)count;
}

uint64_t proc_count_descriptors(pid_t pid)
{
    uint64_t count = 0;
    proc_each_name(path_of(pid, "fd").s, count_name, &count);
    return excess(count, !pid); /* the listing's own */
}

struct mapping_scan {
    struct proc_mappings all;
    proc_file_visitor *visit; /* may be NULL */
    void *context;
};

static void add_mapping(struct mapping_scan *scan, const char *line)
{
    struct proc_mappings *all = &scan->all;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + (*rest == '-'), &rest, 16);
    if (strlen(rest) < strlen(" rwxp")) return;
    bool is_writable = rest[2] == 'w', is_shared = rest[4] == 's';
    const char *file = strchr(rest, '/');
    bool is_memory = !file || str_starts(file, "/dev/") || str_ends(file, " (deleted)");
    if (file && scan->visit)
        scan->visit(&(struct proc_mapped_file){start, strtoull(rest + strlen(" rwxp"), NULL, 16), file}, scan->context);
    all->count += file != NULL;
    all->read_only_files += is_shared && !is_writable;
    if (is_shared && is_memory) all->shared_bytes += end - start;
    if (is_writable && (!is_shared || is_memory)) all->writable_bytes += end - start;
}

static int take_mappings(struct text *held, void *scan, struct err *err)
{
    (void)err;
    char *line = held->at;
    if (!line) return 0;
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        add_mapping(scan, line);
    }
    size_t left = strlen(line);
    memmove(held->at, line, left);
    text_cut(held, left);
    return 0;
}

static bool scan_mappings(pid_t pid, struct mapping_scan *scan)
{
    struct text held = {0};
    struct err err;
    int failure = file_scan(path_of(pid, "maps").s, SIZE_MAX, &held, take_mappings, scan, &err);
    text_free(&held);
    return !failure;
}

struct proc_mappings proc_read_mappings(pid_t pid)
{
    struct mapping_scan scan = {0};
    return scan_mappings(pid, &scan) ? scan.all : (struct proc_mappings){0};
}

bool proc_each_mapped_file(pid_t pid, proc_file_visitor *visit, void *context)
{
    return scan_mappings(pid, &(struct mapping_scan){.visit = visit, .context = context});
}

struct proc_sharing proc_read_sharing(pid_t pid)
{
    char text[2048];
    if (!file_peek(path_of(pid, "smaps_rollup").s, text, sizeof text)) return (struct proc_sharing){0};
    return (struct proc_sharing){bytes_of(text, "\nPrivate_Clean:") + bytes_of(text, "\nPrivate_Dirty:"),
                                 bytes_of(text, "\nPss:")};
}

struct parentage {
    pid_t child, parent;
};

struct family {
    VEC(pid_t) members;
    pid_t parent; /* whose children are being sought */
    VEC(struct parentage) links;
};

static void add_children_of_thread(const char *thread, void *context)
{
    struct family *family = context;
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/task/%s/children", family->parent, thread);
    struct text list = {0};
    struct err err;
    file_read(path, MB, &list, &err);
    char *end;
    for (const char *at = text_str(&list); *at; at = end) {
        pid_t child = (pid_t)strtol(at, &end, 10);
        if (child <= 0) break;
        (void)vec_add(&family->members, child);
    }
    text_free(&list);
}

static void add_link(const char *name, void *context)
{
    struct proc_status status;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    if (pid > 0 && proc_read_status(pid, &status))
        (void)vec_add(&((struct family *)context)->links, (struct parentage){pid, status.parent});
}

void proc_each_descendant(pid_t root, proc_visitor *visit, void *context)
{
    struct family family = {0};
    /* Some kernels are built without lists of children, and then every process has to be asked for its parent. */
    bool has_lists = !access("/proc/thread-self/children", R_OK);
    if (!has_lists) proc_each_name("/proc", add_link, &family);
    (void)vec_add(&family.members, root ? root : getpid());
    for (size_t i = 0; i < family.members.count && i < MAX_DESCENDANTS; i++) {
        struct proc_status status;
        family.parent = family.members.at[i];
        if (i && proc_read_status(family.parent, &status)) visit(family.parent, &status, context);
        if (has_lists) proc_each_name(path_of(family.parent, "task").s, add_children_of_thread, &family);
        vec_each (link, &family.links)
            if (link->parent == family.parent) (void)vec_add(&family.members, link->child);
    }
    vec_free(&family.members);
    vec_free(&family.links);
}

bool proc_descends_from(pid_t ancestor)
{
    struct proc_status status;
    for (pid_t at = getppid(); at > 0; at = status.parent) {
        if (at == ancestor) return true;
        if (!proc_read_status(at, &status)) break;
    }
    return false;
}
