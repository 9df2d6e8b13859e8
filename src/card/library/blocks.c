#include "card/library/blocks.h"

#include <sys/mman.h>

#include "card/library/lock.h"
#include "card/library/machine.h"

/* Far from where the kernel puts anything by itself. */
#define HIGHEST_ADDRESS (UINT64_C(0x50) << 40)

static ranges blocks;

/* PyTorch's allocator chooses between equal holes by their addresses. So that a run can be repeated to the byte, a
 * block goes to the highest gap that holds it, as the kernel would put it if the process mapped nothing else. */
static uintptr_t choose_address(size_t size)
{
    uintptr_t end = HIGHEST_ADDRESS;
    for (size_t i = ranges_after(&blocks, end); i-- > 0 && end - round_up(blocks.at[i].end, GRANULE) < size;)
        end = blocks.at[i].start / GRANULE * GRANULE;
    return end > size ? end - size : 0;
}

static void insert(struct range block)
{
    ranges_splice(&blocks, ranges_after(&blocks, block.start), 0, &block, 1);
}

void *blocks_map(size_t size, enum block_kind kind, int device)
{
    if (size >= HIGHEST_ADDRESS) return NULL;
    tables_lock();
    void *wanted = kind == BLOCK_PINNED ? NULL : (void *)choose_address(round_up(size, GRANULE));
    char *start = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) insert((struct range){(uintptr_t)start, (uintptr_t)start + size, (int)kind, device});
    tables_unlock();
    if (start == MAP_FAILED) return NULL;
    /* A huge page would make a write of one number cost 2 MiB, and a core file would be as large as the card. */
    madvise(start, size, MADV_NOHUGEPAGE);
    madvise(start, size, MADV_DONTDUMP);
    return start;
}

bool blocks_unmap(void *start, enum block_kind kind)
{
    tables_lock();
    struct range *block = ranges_find(&blocks, (uintptr_t)start);
    bool is_there = block && block->start == (uintptr_t)start && block->kind == (int)kind;
    if (is_there) {
        if (kind != BLOCK_REGISTERED) munmap(start, block->end - block->start);
        ranges_splice(&blocks, (size_t)(block - blocks.at), 1, NULL, 0);
    }
    tables_unlock();
    return is_there;
}

bool blocks_register(void *start, size_t size)
{
    struct range block = {(uintptr_t)start, (uintptr_t)start + size, BLOCK_REGISTERED, machine_current()};
    tables_lock();
    size_t next = ranges_after(&blocks, block.start);
    bool is_free = next == blocks.count || blocks.at[next].start >= block.end;
    if (is_free) insert(block);
    tables_unlock();
    return is_free;
}

struct range blocks_find(const void *address)
{
    tables_lock();
    const struct range *found = ranges_find(&blocks, (uintptr_t)address);
    struct range block = found ? *found : (struct range){0};
    tables_unlock();
    return block;
}

void blocks_set_device(const void *address, int device)
{
    tables_lock();
    struct range *found = ranges_find(&blocks, (uintptr_t)address);
    if (found) found->device = device;
    tables_unlock();
}
