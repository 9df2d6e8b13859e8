#include "cli/completion/complete.h"

#include <ctype.h>

#include "base/util.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "report/report.h"

struct completer {
    struct arena arena;
    const char *typed, *prefix; /* `prefix` is the "--option=" before a value, or "" */
    struct text out;
};

static const struct command_option *find(const struct command *command, const char *name)
{
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(command, i)) && !str_is(option->name, name);) i++;
    return option;
}

static void offer(struct completer *c, const char *word, const char *description)
{
    if (str_starts(word, c->typed)) text_printf(&c->out, "%s%s\t%s\n", c->prefix, word, description);
}

static void offer_causes(struct completer *c)
{
    struct terminal list = {0};
    report_list_causes(&list);
    for (char *rest = arena_take(&c->arena, &list.out), *line; (line = strsep(&rest, "\n")) && rest;) {
        const char *name = strsep(&line, " ");
        offer(c, name, line ? line + strspn(line, " ") : "");
    }
}

/* `kind` is an option's value or a command's operands, as its table has them. */
static void offer_values(struct completer *c, const char *kind, bool is_first)
{
    kind += *kind == '[';
    if (strstr(kind, "FOLDER")) {
        text_put(&c->out, ":folders\n");
    } else if (strstr(kind, "FILE") || strstr(kind, "TRACE") || strstr(kind, "BEFORE") || strstr(kind, "SCRIPT")) {
        text_put(&c->out, ":files\n");
    } else if (is_first && str_starts(kind, "CAUSE")) {
        offer_causes(c);
    } else if (is_first && islower((unsigned char)*kind)) {
        for (char *rest = arena_copy(&c->arena, kind, strcspn(kind, "]")); rest;) offer(c, strsep(&rest, "|"), "");
    }
}

static void complete_arguments(struct completer *c, const struct command *command, char **words)
{
    const struct command_option *waiting = NULL, *option;
    size_t operands = 0;
    for (; words[1]; words++) {
        if (str_is(*words, "=") && waiting) continue; /* bash makes a word of it */
        if (!waiting && command_program_starts(command, *words)) {
            text_put(&c->out, words[2] || **words != '-' ? ":files\n" : str_is(*words, "--") ? ":commands\n" : "");
            return;
        }
        operands += !waiting && **words != '-';
        option = waiting ? NULL : find(command, *words);
        waiting = option && option->value ? option : NULL;
    }
    const char *equals = strchr(c->typed, '=');
    if (equals && (waiting ? equals == c->typed : c->typed[0] == '-')) {
        if (!waiting) c->prefix = arena_copy(&c->arena, c->typed, (size_t)(equals + 1 - c->typed));
        if (!waiting) waiting = find(command, arena_copy(&c->arena, c->typed, (size_t)(equals - c->typed)));
        c->typed = equals + 1;
    }
    if (waiting && waiting->value) {
        offer_values(c, waiting->value, true);
    } else if (!equals && c->typed[0] == '-') {
        for (size_t i = 0; (option = command_option_at(command, i)); i++) offer(c, option->name, option->help);
        offer(c, "--help", "list the options");
    } else {
        offer_values(c, command->operands, !operands);
    }
}

int complete(const struct command *const *commands, char **words)
{
    struct completer completer = {.typed = "", .prefix = ""}, *c = &completer;
    for (char **word = words; *word; word++) c->typed = *word;
    bool has_command = words[0] && words[1];
    for (; *commands; commands++) {
        if (has_command && str_is(words[0], (*commands)->name)) complete_arguments(c, *commands, words + 1);
        if (!has_command && (*commands)->summary) offer(c, (*commands)->name, (*commands)->summary);
    }
    if (!has_command && c->typed[0] == '-') {
        offer(c, "--help", "list the commands");
        offer(c, "--version", "print the version");
    }
    int status = cli_print(text_str(&c->out));
    text_free(&c->out);
    arena_free(&c->arena);
    return status;
}
