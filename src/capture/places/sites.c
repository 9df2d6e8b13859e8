#include "capture/places/sites.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/core/names.h"

enum { MAX_SITES = 200000, MAX_SHORTCUTS = 1 << 17 };

void sites_free(struct sites *sites)
{
    vec_free(&sites->all);
    text_free(&sites->texts);
    map_free(&sites->text_offsets);
    map_free(&sites->numbers);
    map_free(&sites->shortcuts);
}

bool sites_is_user(struct sites *sites, PyCodeObject *code)
{
    struct known_code *entry = &sites->codes[((uintptr_t)code >> 4 ^ (uintptr_t)code >> 14) % COUNT_OF(sites->codes)];
    if (entry->code != code || entry->file != code->co_filename) {
        entry->code = code;
        entry->file = code->co_filename;
        entry->is_user = names_is_user_file(code->co_filename);
    }
    return entry->is_user;
}

static uint32_t keep_text(struct sites *sites, PyObject *string)
{
    char buffer[NAME_SIZE];
    size_t size = strlen(names_utf8(string, buffer)) + 1;
    if (!sites->texts.count) text_add(&sites->texts, "", 1);
    uint64_t *offset = map_ensure(&sites->text_offsets, hash_bytes(buffer, size));
    if (offset && !*offset) {
        size_t start = sites->texts.count;
        text_add(&sites->texts, buffer, size);
        if (!sites->texts.failed) *offset = start;
    }
    return offset ? (uint32_t)*offset : 0;
}

static struct site_line line_of(struct sites *sites, struct py_place place)
{
    if (!place.code) return (struct site_line){0};
    int number = PyCode_Addr2Line(place.code, place.offset);
    return (struct site_line){keep_text(sites, place.code->co_filename), keep_text(sites, place.code->co_name),
                              (uint32_t)(number > 0 ? number : place.code->co_firstlineno)};
}

static uint32_t number_site(struct sites *sites, struct py_place user, struct py_place library)
{
    if (sites->all.count >= MAX_SITES) return 0;
    struct site site = {line_of(sites, user), line_of(sites, library)};
    uint64_t *number = map_ensure(&sites->numbers, hash_bytes(&site, sizeof site));
    if (number && !*number && vec_add(&sites->all, site)) *number = sites->all.count;
    return number ? (uint32_t)*number : 0;
}

/* A freed code object's address may be reused, so its name and first line go in too. */
static uint64_t identity(struct py_place place)
{
    if (!place.code) return 0;
    return (uintptr_t)place.code * 31 + (uintptr_t)place.code->co_name + ((uint64_t)place.offset << 44) +
           ((uint64_t)place.code->co_firstlineno << 28);
}

static uint32_t site_of(struct sites *sites, struct py_place user, struct py_place library)
{
    uint64_t key = hash_mix(identity(user) * UINT64_C(0x9e3779b97f4a7c15), identity(library));
    uint32_t site = (uint32_t)map_get(&sites->shortcuts, key);
    if (!site) {
        if (sites->shortcuts.count >= MAX_SHORTCUTS) map_free(&sites->shortcuts);
        site = number_site(sites, user, library);
        map_put(&sites->shortcuts, key, site);
    }
    return site;
}

static struct py_place user_place(struct sites *sites, struct py_frame *frame)
{
    for (; frame; frame = py_frame_caller(frame)) {
        struct py_place place = py_frame_place(frame);
        if (sites_is_user(sites, place.code)) return place;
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

uint32_t sites_of_stack(struct sites *sites, struct py_frame *top)
{
    if (!top) return 0;
    struct py_place innermost = py_frame_place(top);
    if (sites_is_user(sites, innermost.code)) return site_of(sites, innermost, (struct py_place){0});
    struct py_frame *caller = py_frame_caller(top);
    if (caller && is_engine_entry(innermost.code)) {
        innermost = py_frame_place(caller);
        if (sites_is_user(sites, innermost.code)) return site_of(sites, innermost, (struct py_place){0});
    }
    return site_of(sites, user_place(sites, caller), innermost);
}

uint32_t sites_here(struct sites *sites)
{
    lock_take();
    uint32_t site = sites_of_stack(sites, py_frame_current());
    lock_release();
    return site;
}

uint32_t sites_user_line(struct sites *sites, struct py_frame *frame)
{
    lock_take();
    struct py_place place = user_place(sites, frame);
    uint32_t site = place.code ? site_of(sites, place, (struct py_place){0}) : 0;
    lock_release();
    return site;
}

uint32_t sites_of_place(struct sites *sites, struct py_place place)
{
    lock_take();
    uint32_t site = sites_is_user(sites, place.code) ? site_of(sites, place, (struct py_place){0}) : 0;
    lock_release();
    return site;
}

bool sites_frame_is_user(struct sites *sites, struct py_frame *frame)
{
    lock_take();
    bool is_user = sites_is_user(sites, py_frame_place(frame).code);
    lock_release();
    return is_user;
}

void sites_publish(const struct sites *sites, struct published *published, struct writer *writer)
{
    for (;;) {
        char path[NAME_SIZE];
        lock_take();
        if (published->sites >= sites->all.count) break;
        struct site site = sites->all.at[published->sites++];
        const char *text = text_str(&sites->texts);
        struct rec_site record = {
            .file = writer_string(writer, text + site.user.file),
            .line = site.user.number,
            .function = writer_string(writer, text + site.user.function),
            .library_file = writer_string(writer, text + site.library.file),
            .library_line = site.library.number,
            .library_function = writer_string(writer, text + site.library.function),
        };
        memcpy(path, text + site.user.file, strlen(text + site.user.file) + 1);
        lock_release();
        writer_site(writer, &record);
        source_files_publish(&published->files, writer, record.file, path);
    }
    lock_release();
}
