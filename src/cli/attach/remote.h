/* remote.h: another process, and its memory.
 *
 * The memory is reached through one descriptor, which stays with the program that ran when it was opened. After an
 * exec, or once the id belongs to another process, every read and write fails. */
#ifndef CAULK_REMOTE_H
#define CAULK_REMOTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/proc.h"

struct remote {
    pid_t pid;
    struct proc_identity id;
    int memory; /* -1 until remote_open */
};

/* False if there is no such process. */
bool remote_identify(struct remote *remote, pid_t pid);
/* A number for its namespace of that kind, such as "mnt". */
uint64_t remote_namespace(pid_t pid, const char *kind);
/* The processor time of all its threads. */
double remote_seconds(pid_t pid);

/* Needs the permission to trace it. Returns a negative errno. */
int remote_open(struct remote *remote);
void remote_close(struct remote *remote);
bool remote_is_there(const struct remote *remote);
bool remote_read(const struct remote *remote, uint64_t address, void *out, size_t size);
bool remote_write(const struct remote *remote, uint64_t address, const void *bytes, size_t size);
/* 0 if it cannot be read. */
uint64_t remote_word(const struct remote *remote, uint64_t address);

#endif
