#include "capture/places/sites.h"

#include "base/util.h"
#include "capture/core/lock.h"

enum { MAX_SITES = 200000, MAX_SHORTCUTS = 1 << 17 };

void sites_free(struct sites *sites)
{
    vec_free(&sites->all);
    vec_free(&sites->quoted);
    text_free(&sites->texts);
    map_free(&sites->text_offsets);
    map_free(&sites->numbers);
    map_free(&sites->shortcuts);
}

static bool is_named(const PyCodeObject *code, const char *name)
{
    return PyUnicode_IS_COMPACT_ASCII(code->co_name) && str_is(PyUnicode_DATA(code->co_name), name);
}

static __attribute__((noinline)) enum author learn_author(const PyCodeObject *code)
{
    enum author author = names_author(code->co_filename);
    /* These carry out an assignment that their caller wrote. */
    bool only_stores = is_named(code, "__setattr__") || is_named(code, "__setitem__");
    return author == AUTHOR_PACKAGE && only_stores ? AUTHOR_PLUMBING : author;
}

static enum author author_of(struct sites *sites, PyCodeObject *code)
{
    struct known_code *entry = &sites->codes[((uintptr_t)code >> 4 ^ (uintptr_t)code >> 14) % COUNT_OF(sites->codes)];
    if (entry->code != code || entry->file != code->co_filename)
        *entry = (struct known_code){code, code->co_filename, learn_author(code)};
    return entry->author;
}

bool sites_is_user(struct sites *sites, PyCodeObject *code)
{
    return author_of(sites, code) == AUTHOR_USER;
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

struct places {
    struct py_place user, library, package;
};

static uint32_t number_site(struct sites *sites, struct site site)
{
    if (sites->all.count >= MAX_SITES) return 0;
    uint64_t *number = map_ensure(&sites->numbers, hash_bytes(&site, offsetof(struct site, is_quoted)));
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

static uint32_t site_of(struct sites *sites, struct places places)
{
    if (!places.user.code && !places.library.code) return 0;
    uint64_t key = hash_mix(identity(places.user) * UINT64_C(0x9e3779b97f4a7c15), identity(places.library));
    if (places.package.code) key = hash_mix(key, identity(places.package));
    uint32_t site = (uint32_t)map_get(&sites->shortcuts, key);
    if (!site) {
        if (sites->shortcuts.count >= MAX_SHORTCUTS) map_free(&sites->shortcuts);
        site = number_site(sites, (struct site){line_of(sites, places.user), line_of(sites, places.library),
                                                line_of(sites, places.package)});
        map_put(&sites->shortcuts, key, site);
    }
    return site;
}

static uint32_t quote(struct sites *sites, uint32_t number)
{
    struct site *site = number ? &sites->all.at[number - 1] : NULL;
    if (site && site->package.file && !site->is_quoted) site->is_quoted = vec_add(&sites->quoted, number);
    return number;
}

/* The library's place is the package's. */
static struct places places_from(struct sites *sites, struct py_frame *frame)
{
    struct places places = {0};
    for (; frame && !places.user.code; frame = py_frame_caller(frame)) {
        struct py_place place = py_frame_place(frame);
        enum author author = author_of(sites, place.code);
        if (author == AUTHOR_USER) places.user = place;
        if (author == AUTHOR_PACKAGE && !places.package.code) places.library = places.package = place;
    }
    return places;
}

uint32_t sites_of_stack(struct sites *sites, struct py_frame *top)
{
    if (!top) return 0;
    /* It only passes the call on, and its caller says more: backward(), or grad(). */
    if (is_named(py_frame_place(top).code, "_engine_run_backward") && py_frame_caller(top)) top = py_frame_caller(top);
    struct places places = places_from(sites, top);
    if (!sites_is_user(sites, py_frame_place(top).code)) places.library = py_frame_place(top);
    return quote(sites, site_of(sites, places));
}

uint32_t sites_beneath(struct sites *sites, uint32_t site, uint32_t outer)
{
    if (!site || !outer) return site ? site : outer;
    struct site inner = sites->all.at[site - 1];
    if (inner.user.file) return site;
    return quote(sites, number_site(sites, (struct site){sites->all.at[outer - 1].user, inner.library, inner.package}));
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
    uint32_t site = site_of(sites, (struct places){places_from(sites, frame).user});
    lock_release();
    return site;
}

uint32_t sites_with_package(struct sites *sites, struct py_frame *frame)
{
    lock_take();
    uint32_t site = site_of(sites, places_from(sites, frame));
    lock_release();
    return site;
}

uint32_t sites_quote(struct sites *sites, uint32_t site)
{
    lock_take();
    quote(sites, site);
    lock_release();
    return site;
}

uint32_t sites_of_place(struct sites *sites, struct py_place place)
{
    struct places places = {0};
    lock_take();
    enum author author = author_of(sites, place.code);
    if (author == AUTHOR_USER) places.user = place;
    if (author == AUTHOR_PACKAGE) places.library = places.package = place;
    uint32_t site = quote(sites, site_of(sites, places));
    lock_release();
    return site;
}

enum author sites_author(struct sites *sites, struct py_frame *frame)
{
    lock_take();
    enum author author = author_of(sites, py_frame_place(frame).code);
    lock_release();
    return author;
}

bool sites_frame_is_user(struct sites *sites, struct py_frame *frame)
{
    return sites_author(sites, frame) == AUTHOR_USER;
}

static void publish_quoted(const struct sites *sites, struct published *published, struct writer *writer)
{
    for (;;) {
        char path[NAME_SIZE];
        lock_take();
        if (published->quoted >= sites->quoted.count) break;
        struct site_line line = sites->all.at[sites->quoted.at[published->quoted++] - 1].package;
        const char *file = text_str(&sites->texts) + line.file;
        memcpy(path, file, strlen(file) + 1);
        lock_release();
        excerpts_publish(&published->excerpts, writer, writer_string(writer, path), path, line.number);
    }
    lock_release();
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
            .package_file = writer_string(writer, text + site.package.file),
            .package_line = site.package.number,
            .package_function = writer_string(writer, text + site.package.function),
        };
        memcpy(path, text + site.user.file, strlen(text + site.user.file) + 1);
        lock_release();
        writer_site(writer, &record);
        source_files_publish(&published->files, writer, record.file, path);
    }
    lock_release();
    publish_quoted(sites, published, writer);
}
