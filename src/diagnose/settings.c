#include "diagnose/settings.h"

#include <stdlib.h>

#include "base/util.h"

/* A damaged trace may have millions, and each is looked up among the others. */
enum { MOST_SETTINGS = 2000 };

static const char *copy(struct arena *arena, const struct trace *trace, uint64_t string)
{
    return arena_printf(arena, "%s", trace_string(trace, string));
}

struct settings settings_of(struct arena *arena, const struct trace *trace)
{
    const struct rec_setting *records = trace->settings.at;
    size_t end = min_u64(trace->settings.count, MOST_SETTINGS);
    struct settings all = {arena_alloc(arena, end + 1, sizeof *all.at), 0};
    while (end) {
        size_t start = end - 1;
        while (start && records[start - 1].reading == records[start].reading) start--;
        const struct settings later = all;
        for (const struct rec_setting *record = records + start; record < records + end; record++) {
            struct setting setting = {knob_named(trace_string(trace, record->knob)), copy(arena, trace, record->name),
                                      copy(arena, trace, record->value), copy(arena, trace, record->advice),
                                      copy(arena, trace, record->source)};
            if (!settings_named(&later, setting.name, setting.knob == KNOB_PACKAGE)) all.at[all.count++] = setting;
        }
        end = start;
    }
    return all;
}

const struct setting *settings_for(const struct settings *settings, enum knob knob)
{
    const struct setting *first = NULL;
    vec_each (setting, settings) {
        if (setting->knob != knob) continue;
        if (setting->advice[0]) return setting;
        if (!first) first = setting;
    }
    return first;
}

const struct setting *settings_named(const struct settings *settings, const char *name, bool is_package)
{
    vec_each (setting, settings)
        if ((setting->knob == KNOB_PACKAGE) == is_package && str_is(setting->name, name)) return setting;
    return NULL;
}

uint64_t setting_number(const struct setting *setting)
{
    if (!setting || setting->value[strspn(setting->value, "0123456789")]) return 0;
    return to_u64(strtod(setting->value, NULL));
}

uint64_t settings_fact(const struct settings *settings, const char *name)
{
    return setting_number(settings_named(settings, name, false));
}

bool settings_mode_is(const struct settings *settings, const char *mode)
{
    const struct setting *setting = settings_named(settings, "mode", false);
    return setting && str_is(setting->value, mode);
}

bool settings_shows(const struct settings *settings, const struct setting *setting)
{
    return setting->knob != KNOB_FACT &&
           settings_named(settings, setting->name, setting->knob == KNOB_PACKAGE) == setting;
}
