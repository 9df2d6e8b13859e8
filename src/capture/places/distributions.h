/* distributions.h: which installed distribution a file belongs to, by the RECORD that lists it. */
#ifndef CAULK_DISTRIBUTIONS_H
#define CAULK_DISTRIBUTIONS_H

#include <stddef.h>

struct distribution {
    char name[128], version[64];
    size_t folder_length; /* of the path's start that names the folder it is installed in, with the slash */
};

/* Reads the disk. Where no RECORD lists the file, the name is that of its top folder, and the version is empty. */
struct distribution distributions_find(const char *path);

#endif
