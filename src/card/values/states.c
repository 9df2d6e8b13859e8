#include "card/values/states.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/util.h"

/* Counters and scales are floats too, and no foreign kernel is after those. */
enum { LARGEST_COUNTER = 16, STATE_BITS = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map written; /* storage on the card -> era << STATE_BITS | state */
/* Storage on the host -> its size. NumPy can be given the same address unseen, but hardly with the same size. */
static struct map hollow;
static struct map lineages;
static atomic_uint_least64_t era;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

void states_init(void)
{
    pthread_atfork(take_lock, release_lock, release_lock);
}

static enum state state_in(const uint64_t *entry)
{
    return entry ? (enum state)(*entry & ((1 << STATE_BITS) - 1)) : STATE_BLANK;
}

enum state states_of(const struct tensor *tensor)
{
    if (!tensor->storage) return STATE_KNOWN;
    enum state state;
    take_lock();
    if (tensor->on_card) {
        const uint64_t *entry = map_find(&written, (uintptr_t)tensor->storage);
        bool is_stale =
            entry && *entry >> STATE_BITS != era && tensor->is_real && tensor->storage_bytes > LARGEST_COUNTER;
        state = is_stale ? STATE_UNKNOWN : state_in(entry);
    } else {
        state = map_get(&hollow, (uintptr_t)tensor->storage) == tensor->storage_bytes ? STATE_UNKNOWN : STATE_KNOWN;
    }
    release_lock();
    return state;
}

void states_set(const struct tensor *tensor, enum state state)
{
    uint64_t key = (uintptr_t)tensor->storage, old;
    if (!key) return;
    take_lock();
    if (tensor->on_card)
        map_put(&written, key, era << STATE_BITS | state);
    else if (state == STATE_UNKNOWN)
        map_put(&hollow, key, tensor->storage_bytes);
    else
        map_take(&hollow, key, &old);
    release_lock();
}

uint64_t states_lineage(const struct tensor *tensor)
{
    take_lock();
    uint64_t lineage = map_get(&lineages, (uintptr_t)tensor->storage);
    release_lock();
    return lineage;
}

void states_set_lineage(const struct tensor *tensor, uint64_t lineage)
{
    take_lock();
    if (tensor->storage) map_put(&lineages, (uintptr_t)tensor->storage, lineage);
    release_lock();
}

void states_forget(const void *storage)
{
    uint64_t old;
    if (!storage) return;
    take_lock();
    map_take(&written, (uintptr_t)storage, &old);
    map_take(&hollow, (uintptr_t)storage, &old);
    map_take(&lineages, (uintptr_t)storage, &old);
    release_lock();
}

bool states_copy(const void *to, const void *from)
{
    take_lock();
    const uint64_t *entry = map_find(&written, (uintptr_t)from);
    enum state state = state_in(entry);
    if (entry) map_put(&written, (uintptr_t)to, *entry);
    release_lock();
    return state < STATE_UNKNOWN;
}

void states_hollow(const struct tensor *tensor)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    size_t size = tensor->storage_bytes;
    size_t head = min_u64(size, -(uintptr_t)tensor->storage % page), middle = (size - head) / page * page;
    memset(tensor->storage, 0, head);
    madvise(tensor->storage + head, middle, MADV_DONTNEED);
    memset(tensor->storage + head + middle, 0, size - head - middle);
    states_set(tensor, STATE_UNKNOWN);
}

void states_doubt_all(void)
{
    era++;
}
