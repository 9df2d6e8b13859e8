/* sites.h: numbers the places in the program. A site is the user's innermost line and the library's line beneath it.
 *
 * Numbers count from 1, and are those of the trace. 0 means that no Python code was running. */
#ifndef CAULK_SITES_H
#define CAULK_SITES_H

#include "capture/cpython/internals.h"

#include "base/vec.h"
#include "capture/places/source_files.h"

/* Texts are offsets into `texts`. No Python object is kept, so code may be freed at any time. */
struct site_line {
    uint32_t file, function, number;
};

struct site {
    struct site_line user, library;
};

struct sites {
    VEC(struct site) all;
    struct text texts;
    struct map text_offsets, numbers;
    struct map shortcuts; /* hash of the running instructions -> site */
    struct known_code {
        const void *code, *file;
        bool is_user;
    } codes[1024];
};

/* What one trace has of them. */
struct published {
    size_t sites;
    struct source_files files;
};

void sites_free(struct sites *sites);

/* These need the lock, and not the GIL. */
bool sites_is_user(struct sites *sites, PyCodeObject *code);
uint32_t sites_of_stack(struct sites *sites, struct py_frame *top);

/* These need the GIL, and take the lock. */
uint32_t sites_here(struct sites *sites);
/* The user's line alone: the innermost one at or above the frame. */
uint32_t sites_user_line(struct sites *sites, struct py_frame *frame);
/* 0 if the code is a library's. */
uint32_t sites_of_place(struct sites *sites, struct py_place place);
bool sites_frame_is_user(struct sites *sites, struct py_frame *frame);
/* Writes the sites that the trace lacks, with the text of the user's files. */
void sites_publish(const struct sites *sites, struct published *published, struct writer *writer);

#endif
