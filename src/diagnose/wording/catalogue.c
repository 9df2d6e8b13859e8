#include "diagnose/wording/catalogue.h"

#include "base/arena.h"
#include "base/util.h"

const struct catalogue_row *catalogue_row(enum message_kind kind)
{
    static const struct catalogue_row rows[] = {
        {0},
#define ROW(id, ...) {__VA_ARGS__},
#include "diagnose/wording/catalogue.def"
    };
    return &rows[kind];
}

const char *cause_name(enum cause cause)
{
    static const char *const names[] = {
#define CAUSE(id, name) name,
#include "diagnose/wording/catalogue.def"
    };
    return names[cause];
}

enum cause cause_named(const char *name)
{
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (str_is(cause_name(cause), name)) return cause;
    return CAUSE_UNEXPLAINED;
}

bool cause_is_graph(enum cause cause)
{
    return str_starts(cause_name(cause), "graph-");
}

struct message message_keep(struct arena *arena, struct message message)
{
    const char **texts[] = {&message.name, &message.part, &message.type, &message.device, &message.at, &message.code};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i]) *texts[i] = arena_copy(arena, *texts[i], strlen(*texts[i]));
    if (message.inner) message.inner = message_new(arena, *message.inner);
    return message;
}

const struct message *message_new(struct arena *arena, struct message message)
{
    struct message *kept = arena_alloc(arena, 1, sizeof *kept);
    *kept = message_keep(arena, message);
    return kept;
}
