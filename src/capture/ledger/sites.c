#include "capture/ledger/sites.h"

#include "base/util.h"
#include "base/vec.h"
#include "capture/core/lock.h"
#include "capture/core/names.h"
#include "capture/ledger/source_files.h"

enum { MAX_SITES = 200000, MAX_SHORTCUTS = 1 << 17, CODE_CACHE = 1024 };

/* Texts are offsets into `texts`. No Python object is kept, so code may be freed at any time. */
struct line {
    uint32_t file, function, number;
};

struct site {
    struct line user, library;
};

static VEC(struct site) sites;
static struct text texts;
static struct map text_offsets, site_numbers;
static struct map shortcuts; /* hash of the running instructions -> site */
static size_t published;

bool sites_is_user(PyCodeObject *code)
{
    static struct {
        PyCodeObject *code;
        PyObject *file;
        bool is_user;
    } cache[CODE_CACHE], *entry;
    entry = &cache[((uintptr_t)code >> 4 ^ (uintptr_t)code >> 14) % CODE_CACHE];
    if (entry->code != code || entry->file != code->co_filename) {
        entry->code = code;
        entry->file = code->co_filename;
        entry->is_user = names_is_user_file(code->co_filename);
    }
    return entry->is_user;
}

static uint32_t keep_text(PyObject *string)
{
    char buffer[NAME_SIZE];
    size_t size = strlen(names_utf8(string, buffer)) + 1;
    if (!texts.count) text_add(&texts, "", 1);
    uint64_t *offset = map_ensure(&text_offsets, hash_bytes(buffer, size));
    if (offset && !*offset) {
        size_t start = texts.count;
        text_add(&texts, buffer, size);
        if (!texts.failed) *offset = start;
    }
    return offset ? (uint32_t)*offset : 0;
}

static struct line line_of(struct py_place place)
{
    if (!place.code) return (struct line){0};
    int number = PyCode_Addr2Line(place.code, place.offset);
    return (struct line){keep_text(place.code->co_filename), keep_text(place.code->co_name),
                         (uint32_t)(number > 0 ? number : place.code->co_firstlineno)};
}

static uint32_t number_site(struct py_place user, struct py_place library)
{
    if (sites.count >= MAX_SITES) return 0;
    struct site site = {line_of(user), line_of(library)};
    uint64_t *number = map_ensure(&site_numbers, hash_bytes(&site, sizeof site));
    if (number && !*number && vec_add(&sites, site)) *number = sites.count;
    return number ? (uint32_t)*number : 0;
}

/* A freed code object's address may be reused, so its name and first line go in too. */
static uint64_t identity(struct py_place place)
{
    if (!place.code) return 0;
    return (uintptr_t)place.code * 31 + (uintptr_t)place.code->co_name + ((uint64_t)place.offset << 44) +
           ((uint64_t)place.code->co_firstlineno << 28);
}

static uint32_t site_of(struct py_place user, struct py_place library)
{
    static uint64_t last_user, last_library;
    static uint32_t last_site;
    uint64_t user_id = identity(user), library_id = identity(library);
    if (user_id == last_user && library_id == last_library) return last_site;
    uint64_t key = hash_mix(user_id * UINT64_C(0x9e3779b97f4a7c15), library_id);
    uint32_t site = (uint32_t)map_get(&shortcuts, key);
    if (!site) {
        if (shortcuts.count >= MAX_SHORTCUTS) map_free(&shortcuts);
        site = number_site(user, library);
        map_put(&shortcuts, key, site);
    }
    last_user = user_id;
    last_library = library_id;
    last_site = site;
    return site;
}

static struct py_place user_place(struct py_frame *frame)
{
    for (; frame; frame = py_frame_caller(frame)) {
        struct py_place place = py_frame_place(frame);
        if (sites_is_user(place.code)) return place;
    }
    return (struct py_place){0};
}

/* It only passes the call on, and its caller says more: backward(), or grad(). */
static bool is_engine_entry(const PyCodeObject *code)
{
    static const char name[] = "_engine_run_backward";
    return PyUnicode_IS_COMPACT_ASCII(code->co_name) && PyUnicode_GET_LENGTH(code->co_name) == sizeof name - 1 &&
           !memcmp(PyUnicode_DATA(code->co_name), name, sizeof name);
}

uint32_t sites_of_stack(struct py_frame *top)
{
    if (!top) return 0;
    struct py_place innermost = py_frame_place(top);
    if (sites_is_user(innermost.code)) return site_of(innermost, (struct py_place){0});
    struct py_frame *caller = py_frame_caller(top);
    if (caller && is_engine_entry(innermost.code)) {
        innermost = py_frame_place(caller);
        if (sites_is_user(innermost.code)) return site_of(innermost, (struct py_place){0});
    }
    return site_of(user_place(caller), innermost);
}

uint32_t sites_here(void)
{
    lock_take();
    uint32_t site = sites_of_stack(py_frame_current());
    lock_release();
    return site;
}

uint32_t sites_user_line(struct py_frame *frame)
{
    lock_take();
    struct py_place place = user_place(frame);
    uint32_t site = place.code ? site_of(place, (struct py_place){0}) : 0;
    lock_release();
    return site;
}

uint32_t sites_of_place(struct py_place place)
{
    lock_take();
    uint32_t site = sites_is_user(place.code) ? site_of(place, (struct py_place){0}) : 0;
    lock_release();
    return site;
}

bool sites_frame_is_user(struct py_frame *frame)
{
    lock_take();
    bool is_user = sites_is_user(py_frame_place(frame).code);
    lock_release();
    return is_user;
}

void sites_publish(void)
{
    for (;;) {
        char path[NAME_SIZE];
        lock_take();
        if (published == sites.count) break;
        struct site site = sites.at[published++];
        const char *text = text_str(&texts);
        struct rec_site record = {
            .file = writer_string(&watch.writer, text + site.user.file),
            .line = site.user.number,
            .function = writer_string(&watch.writer, text + site.user.function),
            .library_file = writer_string(&watch.writer, text + site.library.file),
            .library_line = site.library.number,
            .library_function = writer_string(&watch.writer, text + site.library.function),
        };
        memcpy(path, text + site.user.file, strlen(text + site.user.file) + 1);
        lock_release();
        writer_site(&watch.writer, &record);
        source_files_publish(record.file, path);
    }
    lock_release();
}

void sites_forget_published(void)
{
    published = 0;
    source_files_forget();
}
