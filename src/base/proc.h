/* proc.h: what the kernel says of a process. A pid of 0 is the caller. Nothing here calls malloc. */
#ifndef CAULK_PROC_H
#define CAULK_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_status {
    char name[16], state; /* state: as `ps` shows it */
    pid_t parent;
    uint64_t resident, peak_resident, virtual_bytes;
    uint64_t own;       /* resident or swapped, and no file's pages, which the kernel can drop */
    uint64_t shared;    /* of that, in shared memory */
    uint64_t data;      /* the private and writable part of the virtual size */
    uint64_t libraries; /* code that has been loaded */
    uint64_t threads;
    uint64_t caught_signals; /* bit 0 is signal 1 */
};

struct proc_identity {
    pid_t inner_pid; /* what it calls itself, in its own namespace */
    pid_t leader;    /* differs from the id that was asked for if that is a thread's */
    pid_t tracer;
    uid_t uid; /* these two as files see them */
    gid_t gid;
    uint64_t permitted, effective; /* capabilities */
};

struct proc_mappings {
    uint64_t count;           /* of files and of shared memory. Anonymous ones merge, and malloc has many. */
    uint64_t read_only_files; /* as a data set is mapped */
    uint64_t shared_bytes;    /* of shared memory */
    uint64_t writable_bytes;  /* without files on a disk that are mapped to be written back */
};

struct proc_sharing {
    uint64_t private_bytes, proportional_bytes;
};

/* False if the process is gone. Takes some 15 µs. */
bool proc_read_status(pid_t pid, struct proc_status *out);
/* All zero if the process is gone. */
bool proc_read_identity(pid_t pid, struct proc_identity *out);
/* These give 0 for what may not be read. The second takes about 1 ms, and the third 17 ms for each resident GB. */
uint64_t proc_count_descriptors(pid_t pid);
struct proc_mappings proc_read_mappings(pid_t pid);
struct proc_sharing proc_read_sharing(pid_t pid);

struct proc_mapped_file {
    uint64_t address, offset;
    const char *path;
};

/* Each mapping that proc_read_mappings counts. False if they may not be read. */
typedef void proc_file_visitor(const struct proc_mapped_file *file, void *context);
bool proc_each_mapped_file(pid_t pid, proc_file_visitor *visit, void *context);

/* Parents come before their children. */
typedef void proc_visitor(pid_t pid, const struct proc_status *status, void *context);
void proc_each_descendant(pid_t root, proc_visitor *visit, void *context);
bool proc_descends_from(pid_t ancestor);

/* Each name in the folder that does not start with a dot. False if it cannot be opened. */
typedef void proc_name_visitor(const char *name, void *context);
bool proc_each_name(const char *folder, proc_name_visitor *visit, void *context);

#endif
