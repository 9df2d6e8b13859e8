/* settings.h: the settings and packages that a process had. Texts are never NULL, and live in an arena. */
#ifndef CAULK_SETTINGS_H
#define CAULK_SETTINGS_H

#include "diagnose/knobs.h"
#include "trace/reader.h"

struct setting {
    enum knob knob;
    const char *name, *value, *advice, *source; /* see struct rec_setting */
};

/* The most outward first. One name may come with several knobs. Empty for a trace that has none. */
struct settings {
    struct setting *at;
    size_t count;
};

/* As last read, and then what only earlier readings have: by a program's end, its objects may be gone. */
struct settings settings_of(struct arena *arena, const struct trace *trace);
/* The first of that knob that has advice; else the first of that knob; else NULL. */
const struct setting *settings_for(const struct settings *settings, enum knob knob);
/* The first of that name among the packages, or among the others. NULL if there is none. */
const struct setting *settings_named(const struct settings *settings, const char *name, bool is_package);
/* The whole number that it has for a value, or 0. Accepts NULL. */
uint64_t setting_number(const struct setting *setting);
uint64_t settings_fact(const struct settings *settings, const char *name);
bool settings_mode_is(const struct settings *settings, const char *mode);
/* Whether a user knows it as a setting or a package, and it is the first of its name. */
bool settings_shows(const struct settings *settings, const struct setting *setting);

#endif
