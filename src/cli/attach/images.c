#include "cli/attach/images.h"

#include <elf.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "base/util.h"

enum { MAX_SEGMENTS = 64, MAX_TAGS = 512, MAX_SYMBOLS = 1 << 21, MAX_NAMES = 1 << 27 };

static void add_image(const struct proc_mapped_file *file, void *context)
{
    struct images *images = context;
    if (file->offset) return;
    const char *name = arena_printf(&images->arena, "%s", str_after_last(file->path, '/'));
    (void)vec_add(&images->all, (struct image){file->address, name, str_is(file->path, images->executable)});
}

bool images_list(struct images *images, pid_t pid)
{
    *images = (struct images){0};
    char executable[PATH_MAX] = "";
    (void)!readlink(arena_printf(&images->arena, "/proc/%d/exe", pid), executable, sizeof executable - 1);
    images->executable = arena_printf(&images->arena, "%s", executable);
    return proc_each_mapped_file(pid, add_image, images);
}

void images_free(struct images *images)
{
    vec_free(&images->all);
    arena_free(&images->arena);
}

bool images_include(const struct images *images, const char *name_prefix)
{
    vec_each (image, &images->all)
        if (str_starts(image->name, name_prefix)) return true;
    return false;
}

struct layout {
    uint64_t bias;
    Elf64_Phdr dynamic, last; /* the second: of the segments that are loaded */
};

static bool read_layout(const struct remote *remote, const struct image *image, struct layout *out)
{
    Elf64_Ehdr head;
    Elf64_Phdr segments[MAX_SEGMENTS];
    *out = (struct layout){0};
    if (!remote_read(remote, image->start, &head, sizeof head) || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
        head.e_ident[EI_CLASS] != ELFCLASS64 || head.e_phnum > MAX_SEGMENTS ||
        !remote_read(remote, image->start + head.e_phoff, segments, head.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + head.e_phnum; segment++) {
        if (segment->p_type == PT_DYNAMIC) out->dynamic = *segment;
        if (segment->p_type != PT_LOAD) continue;
        if (!out->last.p_type) out->bias = image->start - (segment->p_vaddr - segment->p_offset);
        out->last = *segment;
    }
    return out->last.p_type && out->dynamic.p_type;
}

struct tables {
    uint64_t symbols, names, names_size, hash, gnu_hash;
};

static struct tables read_tables(const struct remote *remote, const struct image *image, const struct layout *layout)
{
    struct tables tables = {0};
    Elf64_Dyn tags[MAX_TAGS];
    size_t count = min_u64(layout->dynamic.p_memsz / sizeof *tags, MAX_TAGS);
    if (!remote_read(remote, layout->bias + layout->dynamic.p_vaddr, tags, count * sizeof *tags)) return tables;
    for (const Elf64_Dyn *tag = tags; tag < tags + count && tag->d_tag != DT_NULL; tag++) {
        /* Some loaders leave the addresses relative. */
        uint64_t address = tag->d_un.d_ptr + (tag->d_un.d_ptr < image->start ? layout->bias : 0);
        if (tag->d_tag == DT_SYMTAB) tables.symbols = address;
        if (tag->d_tag == DT_STRTAB) tables.names = address;
        if (tag->d_tag == DT_STRSZ) tables.names_size = tag->d_un.d_val;
        if (tag->d_tag == DT_HASH) tables.hash = address;
        if (tag->d_tag == DT_GNU_HASH) tables.gnu_hash = address;
    }
    return tables;
}

/* GNU's table does not say. Its last chain ends with the last symbol, whose entry is odd. */
static uint32_t count_symbols(const struct remote *remote, const struct tables *tables, struct arena *arena)
{
    if (tables->hash) return (uint32_t)remote_word(remote, tables->hash + sizeof(uint32_t));
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } head;
    if (!remote_read(remote, tables->gnu_hash, &head, sizeof head) || head.buckets > MAX_SYMBOLS) return 0;
    uint32_t *buckets = arena_alloc(arena, head.buckets + 1, sizeof *buckets), last = 0, entry = 0;
    uint64_t at = tables->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t);
    if (!remote_read(remote, at, buckets, head.buckets * sizeof *buckets)) return 0;
    for (uint32_t i = 0; i < head.buckets; i++) last = (uint32_t)max_u64(last, buckets[i]);
    if (last < head.first_symbol) return 0;
    for (at += head.buckets * sizeof *buckets; !(entry & 1) && last < MAX_SYMBOLS; last++)
        if (!remote_read(remote, at + (last - head.first_symbol) * sizeof entry, &entry, sizeof entry)) return 0;
    return last;
}

void images_find_symbols(const struct remote *remote, const struct image *image, struct symbol *symbols, size_t count)
{
    struct layout layout;
    if (!read_layout(remote, image, &layout)) return;
    struct arena arena = {0};
    struct tables tables = read_tables(remote, image, &layout);
    size_t total = min_u64(count_symbols(remote, &tables, &arena), MAX_SYMBOLS);
    size_t names_size = min_u64(tables.names_size, MAX_NAMES);
    Elf64_Sym *all = arena_alloc(&arena, total + 1, sizeof *all);
    char *names = arena_alloc(&arena, names_size + 1, 1);
    if (!remote_read(remote, tables.symbols, all, total * sizeof *all) ||
        !remote_read(remote, tables.names, names, names_size))
        total = 0;
    for (const Elf64_Sym *entry = all; entry < all + total; entry++) {
        if (entry->st_shndx == SHN_UNDEF || entry->st_name >= names_size) continue;
        for (struct symbol *wanted = symbols; wanted < symbols + count; wanted++)
            if (!wanted->address && str_is(names + entry->st_name, wanted->name))
                *wanted = (struct symbol){wanted->name, layout.bias + entry->st_value, entry->st_size};
    }
    arena_free(&arena);
}

uint64_t images_spare_room(const struct remote *remote, const struct image *image, size_t size)
{
    struct layout layout;
    if (!read_layout(remote, image, &layout) || !(layout.last.p_flags & PF_W)) return 0;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), end = layout.bias + layout.last.p_vaddr + layout.last.p_memsz;
    uint64_t spare = (page - end % page) % page;
    return spare >= size ? end + spare - size : 0;
}
