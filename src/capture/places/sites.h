/* sites.h: numbers the places in the program. A site is the user's innermost line and, beneath it, the innermost
 * line of all and the innermost of a package.
 *
 * Numbers count from 1, and are those of the trace. 0 means that no Python code was running. */
#ifndef CAULK_SITES_H
#define CAULK_SITES_H

#include "capture/cpython/internals.h"

#include "base/vec.h"
#include "capture/core/names.h"
#include "capture/places/excerpts.h"
#include "capture/places/source_files.h"

/* Texts are offsets into `texts`. No Python object is kept, so code may be freed at any time. */
struct site_line {
    uint32_t file, function, number;
};

struct site {
    struct site_line user, library, package;
    bool is_quoted; /* its package's line goes into the trace */
};

struct sites {
    VEC(struct site) all;
    VEC(uint32_t) quoted;
    struct text texts;
    struct map text_offsets, numbers;
    struct map shortcuts; /* hash of the running instructions -> site */
    struct known_code {
        const void *code, *file;
        enum author author;
    } codes[1024];
};

/* What one trace has of them. */
struct published {
    size_t sites, quoted;
    struct source_files files;
    struct excerpts excerpts;
};

void sites_free(struct sites *sites);

/* These need the lock, and not the GIL. */
bool sites_is_user(struct sites *sites, PyCodeObject *code);
uint32_t sites_of_stack(struct sites *sites, struct py_frame *top);
/* The site, which takes the user's line of `outer` if it has none of its own. Either may be 0. */
uint32_t sites_beneath(struct sites *sites, uint32_t site, uint32_t outer);

/* These need the GIL, and take the lock. */
uint32_t sites_here(struct sites *sites);
/* The user's line alone: the innermost one at or above the frame. */
uint32_t sites_user_line(struct sites *sites, struct py_frame *frame);
/* The same with the package's line beneath it. Either may be missing. The search passes thousands of these, so the
 * package's source goes into the trace only for those that are then quoted. */
uint32_t sites_with_package(struct sites *sites, struct py_frame *frame);
/* Returns the site. */
uint32_t sites_quote(struct sites *sites, uint32_t site);
/* 0 if the code is plumbing. */
uint32_t sites_of_place(struct sites *sites, struct py_place place);
enum author sites_author(struct sites *sites, struct py_frame *frame);
bool sites_frame_is_user(struct sites *sites, struct py_frame *frame);
/* Writes the sites that the trace lacks, with their source. */
void sites_publish(const struct sites *sites, struct published *published, struct writer *writer);

#endif
