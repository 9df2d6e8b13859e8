#include "card/library/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/err.h"
#include "base/util.h"
#include "card/library/hooks.h"
#include "card/library/lock.h"

static struct card_record unshared, *record = &unshared;
static struct card_process *own; /* NULL until this process holds something */
static int fd = -1;
static uint64_t capacity;
static bool is_unlimited;

int ledger_open(const struct card *card, struct err *err)
{
    capacity = card->bytes;
    is_unlimited = getenv(CARD_UNLIMITED_VARIABLE) != NULL;
    const char *path = getenv(CARD_RECORD_VARIABLE);
    if (!path) return 0;
    fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) return err_errno(err, "cannot open %s", path);
    off_t size = lseek(fd, 0, SEEK_END);
    if (size && size != sizeof *record) return err_set(err, -EINVAL, "%s is not a card's record", path);
    /* A write to a mapped page that the disk has no room for would kill the program. */
    if (!size && (errno = posix_fallocate(fd, 0, sizeof *record))) return err_errno(err, "cannot write %s", path);
    void *mapped = mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) return err_errno(err, "cannot map %s", path);
    record = mapped;
    return 0;
}

void ledger_forget_parent(void)
{
    own = NULL;
}

/* Returns the lock's type after the command. Without a file there is nobody to keep out. */
static int lock_byte(int command, short type, off_t offset)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    if (fd >= 0) (void)TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
    return lock.l_type;
}

static void begin(void)
{
    tables_lock();
    lock_byte(F_SETLKW, F_WRLCK, 0);
    for (int i = 0; i < CARD_MOST_PROCESSES; i++) {
        struct card_process *process = &record->processes[i];
        if (process->pid && process != own && lock_byte(F_GETLK, F_WRLCK, 1 + i) == F_UNLCK)
            *process = (struct card_process){0};
    }
}

static void end(void)
{
    lock_byte(F_SETLK, F_UNLCK, 0);
    tables_unlock();
}

static bool has_place(void)
{
    for (int i = 0; !own && i < CARD_MOST_PROCESSES; i++) {
        if (record->processes[i].pid) continue;
        lock_byte(F_SETLK, F_WRLCK, 1 + i);
        own = &record->processes[i];
        own->pid = getpid();
    }
    return own != NULL;
}

static uint64_t held_by_all(unsigned slot, enum ledger_use use)
{
    uint64_t sum = 0;
    for (const struct card_process *p = record->processes; p < record->processes + CARD_MOST_PROCESSES; p++)
        sum += use == LEDGER_OUTSIDE ? p->outside[slot] : p->held[slot];
    return sum;
}

bool ledger_take(unsigned slot, uint64_t bytes, enum ledger_use use)
{
    begin();
    struct card_usage *usage = &record->outcome.cards[slot];
    uint64_t held = held_by_all(slot, LEDGER_ALLOCATED);
    bool fits = has_place() && (is_unlimited || bytes <= excess(capacity, held));
    if (fits) {
        own->held[slot] += bytes;
        if (use == LEDGER_OUTSIDE) own->outside[slot] += bytes;
        usage->peak = max_u64(usage->peak, held + bytes);
        usage->peak_outside = max_u64(usage->peak_outside, held_by_all(slot, LEDGER_OUTSIDE));
    } else {
        usage->refusals++;
        usage->refused_bytes = bytes;
    }
    end();
    return fits;
}

void ledger_give_back(unsigned slot, uint64_t bytes, enum ledger_use use)
{
    begin();
    if (own) own->held[slot] = excess(own->held[slot], bytes);
    if (own && use == LEDGER_OUTSIDE) own->outside[slot] = excess(own->outside[slot], bytes);
    end();
}

uint64_t ledger_free_bytes(unsigned slot)
{
    begin();
    uint64_t held = held_by_all(slot, LEDGER_ALLOCATED);
    end();
    return excess(capacity, held);
}

uint64_t caulk_card_used(void)
{
    uint64_t sum = 0;
    tables_lock();
    for (unsigned slot = 0; own && slot < CARD_MOST; slot++) sum += own->held[slot] - own->outside[slot];
    tables_unlock();
    return sum;
}

unsigned ledger_holders(unsigned slot, struct ledger_holder out[CARD_MOST_PROCESSES])
{
    unsigned count = 0;
    begin();
    for (const struct card_process *p = record->processes; p < record->processes + CARD_MOST_PROCESSES; p++)
        if (p->held[slot]) out[count++] = (struct ledger_holder){(unsigned)p->pid, p->held[slot]};
    end();
    return count;
}

/* This is on the path of every convolution, so it spares the file's lock unless the largest grows. */
uint64_t ledger_note_workspace(enum card_workspace kind, uint64_t bytes)
{
    __atomic_add_fetch(&record->outcome.workspaces[kind].count, 1, __ATOMIC_RELAXED);
    uint64_t *largest = &record->outcome.workspaces[kind].largest;
    if (bytes <= __atomic_load_n(largest, __ATOMIC_RELAXED)) return bytes;
    begin();
    __atomic_store_n(largest, max_u64(*largest, bytes), __ATOMIC_RELAXED);
    end();
    return bytes;
}

bool ledger_note_unsupported(const char *call)
{
    begin();
    struct card_outcome *outcome = &record->outcome;
    size_t i = 0, count = min_u64(outcome->unsupported_count, CARD_MOST_UNSUPPORTED);
    while (i < count && strncmp(outcome->unsupported[i], call, sizeof outcome->unsupported[i] - 1) != 0) i++;
    if (i == count && i < CARD_MOST_UNSUPPORTED) {
        snprintf(outcome->unsupported[i], sizeof outcome->unsupported[i], "%s", call);
        outcome->unsupported_count++;
    }
    end();
    return i == count;
}
