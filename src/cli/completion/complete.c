#include "cli/completion/complete.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"
#include "base/vec.h"
#include "cli/cli.h"

/* A line of a help's list: "  NAME VALUE   description". */
struct entry {
    const char *name, *value, *description;
};

struct completer {
    struct arena arena;
    const char *help;
    VEC(struct entry) entries;
    const char *typed, *prefix; /* `prefix` is the "--option=" before a value, or "" */
    struct text *out;
};

/* `second` may be NULL. */
static const char *ask_self(struct arena *arena, const char *first, const char *second)
{
    struct text text = {0};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return "";
    pid_t pid = fork();
    if (pid == 0) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0) execl("/proc/self/exe", "caulk", first, second, (char *)NULL);
        _exit(EXIT_TROUBLE);
    }
    close(ends[1]);
    char buffer[4096];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(ends[0], buffer, sizeof buffer))) > 0;)
        text_add(&text, buffer, (size_t)got);
    close(ends[0]);
    if (pid > 0) waitpid(pid, NULL, 0);
    return arena_take(arena, &text);
}

static void read_entries(struct completer *c, const char *help, const char *indent)
{
    c->help = help;
    c->entries.count = 0;
    for (const char *at = help; *at; at += strcspn(at, "\n"), at += *at == '\n') {
        if (!str_starts(at, indent) || isspace((unsigned char)at[strlen(indent)])) continue;
        char *name = arena_copy(&c->arena, at + strlen(indent), strcspn(at, "\n") - strlen(indent));
        char *gap = strstr(name, "  ");
        const char *description = gap ? gap + strspn(gap, " ") : "";
        if (gap) *gap = '\0';
        char *space = strchr(name, ' ');
        if (space) *space = '\0';
        (void)vec_add(&c->entries, (struct entry){name, space ? space + 1 : "", description});
    }
}

static const struct entry *find(const struct completer *c, const char *name)
{
    vec_each (entry, &c->entries)
        if (str_is(entry->name, name)) return entry;
    return NULL;
}

static void offer(const struct completer *c, const char *word, const char *description)
{
    if (str_starts(word, c->typed)) text_printf(c->out, "%s%s\t%s\n", c->prefix, word, description);
}

static void offer_names(const struct completer *c, bool options)
{
    vec_each (entry, &c->entries)
        if ((entry->name[0] == '-') == options && find(c, entry->name) == entry)
            offer(c, entry->name, entry->description);
}

/* Of a word such as "leak|waste". False if it is a placeholder. */
static bool offer_choices(struct completer *c, const char *at)
{
    if (!islower((unsigned char)*at)) return false;
    for (;; at++) {
        size_t length = strcspn(at, "|] \n");
        offer(c, arena_copy(&c->arena, at, length), "");
        at += length;
        if (*at != '|') return true;
    }
}

static void offer_values(struct completer *c, const struct entry *option)
{
    if (strstr(option->value, "FILE") || strstr(option->value, "FOLDER")) {
        text_put(c->out, strstr(option->value, "FILE") ? ":files\n" : ":folders\n");
        return;
    }
    bool has_choices = false;
    vec_each (entry, &c->entries)
        if (str_is(entry->name, option->name)) has_choices |= offer_choices(c, entry->value);
    /* The usage line may spell out what the list calls WHAT. */
    const char *usage = strstr(c->help, arena_printf(&c->arena, "%s ", option->name));
    if (!has_choices && usage) offer_choices(c, usage + strlen(option->name) + 1);
}

static void offer_operands(struct completer *c, const char *command, size_t given)
{
    const char *usage = strstr(c->help, arena_printf(&c->arena, "caulk %s ", command));
    usage = usage ? usage + strlen("caulk  ") + strlen(command) : "";
    usage += *usage == '[';
    if (str_starts(usage, "CAUSE")) {
        read_entries(c, given ? "" : ask_self(&c->arena, command, NULL), "");
        vec_each (cause, &c->entries) offer(c, cause->name, cause->value[0] ? "" : cause->description);
    } else if (!islower((unsigned char)*usage)) {
        text_put(c->out, ":files\n");
    } else if (!given) {
        offer_choices(c, usage);
    }
}

static void complete_arguments(struct completer *c, char **words)
{
    const char *command = *words++;
    read_entries(c, ask_self(&c->arena, command, "--help"), "  ");
    bool runs_a_program = strstr(c->help, " SCRIPT") != NULL;
    const struct entry *waiting = NULL;
    size_t operands = 0;
    for (; words[1]; words++) {
        const struct entry *option = find(c, *words);
        if (str_is(*words, "=") && waiting) continue; /* bash makes a word of it */
        if (runs_a_program && !waiting && (**words != '-' || str_is(*words, "--") || str_is(*words, "-m"))) {
            /* The rest is the program's. */
            text_put(c->out, words[2] || **words != '-' ? ":files\n" : str_is(*words, "--") ? ":commands\n" : "");
            return;
        }
        operands += !waiting && **words != '-';
        waiting = !waiting && option && option->name[0] == '-' && option->value[0] ? option : NULL;
    }
    const char *equals = strchr(c->typed, '=');
    if (equals && (waiting ? equals == c->typed : c->typed[0] == '-')) {
        if (!waiting) c->prefix = arena_copy(&c->arena, c->typed, (size_t)(equals + 1 - c->typed));
        if (!waiting) waiting = find(c, arena_copy(&c->arena, c->typed, (size_t)(equals - c->typed)));
        c->typed = equals + 1;
    }
    if (waiting) {
        offer_values(c, waiting);
    } else if (!equals && c->typed[0] == '-') {
        offer_names(c, true);
        offer(c, "--help", "list the options");
    } else {
        offer_operands(c, command, operands);
    }
}

void complete(char **words, struct text *out)
{
    struct completer completer = {.typed = "", .prefix = "", .out = out}, *c = &completer;
    for (char **word = words; *word; word++) c->typed = *word;
    read_entries(c, ask_self(&c->arena, "--help", NULL), "  ");
    if (words[0] && words[1]) {
        if (find(c, words[0])) complete_arguments(c, words);
    } else if (c->typed[0] == '-') {
        offer(c, "--help", "list the commands");
        offer(c, "--version", "print the version");
    } else {
        offer_names(c, false);
    }
    vec_free(&c->entries);
    arena_free(&c->arena);
}
