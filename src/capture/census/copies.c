#include "capture/census/copies.h"

#include <fcntl.h>

#include "capture/core/guard.h"

/* A prime, so that it does not keep step with rows of equal length. */
enum { ONE_IN = 251 };
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)

void copies_consider(struct tree *tree, uint32_t twig, const void *object, uint64_t bytes)
{
    if (!tree->recorder->process.is_forked || tree->beyond || ++tree->objects_considered % ONE_IN) return;
    guard_need(vec_add(&tree->page_samples, (struct page_sample){object, twig, (uint32_t)min_u64(bytes, 4096)}));
}

void copies_weigh(struct tree *tree)
{
    vec_each (sample, &tree->page_samples) tree_details(tree, sample->twig);
    int pagemap = tree->page_samples.count ? open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    if (pagemap < 0) return;
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    vec_each (sample, &tree->page_samples) {
        uint64_t entry = 0;
        off_t offset = (off_t)((uintptr_t)sample->object / page_size * sizeof entry);
        if (pread(pagemap, &entry, sizeof entry, offset) > 0 && entry & PAGE_IS_EXCLUSIVE)
            tree_details(tree, sample->twig)->group.own.copied_bytes += (uint64_t)sample->bytes * ONE_IN;
    }
    close(pagemap);
}
