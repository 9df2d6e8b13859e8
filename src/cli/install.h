/* install.h: finds the Python and the package that were installed with this executable. Paths live in the arena. */
#ifndef CAULK_INSTALL_H
#define CAULK_INSTALL_H

struct arena;
struct err;

struct install {
    const char *python;
    const char *package;     /* the folder of caulk's Python files and libraries */
    const char *boot_folder; /* in that: it holds sitecustomize.py */
};

int install_find(struct arena *arena, struct install *out, struct err *err);

#endif
