#include "cli/command.h"

#include <ctype.h>
#include <getopt.h>
#include <unistd.h>

#include "base/size.h"
#include "base/util.h"
#include "cli/cli.h"
#include "report/terminal.h"

enum { MAX_OPTIONS = 32, HELP_WIDTH = 100 };
/* What getopt_long returns, beside a short option's letter. A long option's position is added to the last. */
enum { OPERAND = 1, UNKNOWN = '?', NO_VALUE = ':', HELP = 'h', FIRST_LONG = 256 };

const struct command_option *command_option_at(const struct command *command, size_t position)
{
    for (size_t list = 0; list < MAX_OPTION_LISTS; list++)
        for (const struct command_option *option = command->options[list]; option && option->name; option++)
            if (!position--) return option;
    return NULL;
}

bool command_program_starts(const struct command *command, const char *word)
{
    return str_is(command->operands, PROGRAM_OPERANDS) &&
           (word[0] != '-' || str_is(word, "-m") || str_is(word, "-c") || str_is(word, "--"));
}

const char *arguments_get(const struct arguments *arguments, const char *name)
{
    const char *value = NULL;
    vec_each (given, &arguments->options)
        if (str_is(given->name, name)) value = given->value;
    return value;
}

static int print_help(const struct command *command)
{
    struct terminal t = {.width = HELP_WIDTH};
    const char *name = command->name, *options = command->options[0] ? " [OPTIONS]" : "";
    text_printf(&t.out, "usage: caulk %s%s %s", name, options, command->operands);
    terminal_end_line(&t);
    if (str_is(command->operands, PROGRAM_OPERANDS))
        text_printf(&t.out, "       caulk %s%s -m MODULE [ARGS]\n       caulk %s%s -- COMMAND [ARGS]\n", name, options,
                    name, options);
    text_printf(&t.out, "\n%s%s", command->about, options[0] ? "\n" : "");
    const struct command_option *option;
    size_t column = 0;
    for (size_t i = 0; (option = command_option_at(command, i)); i++)
        column = max_u64(column, strlen(option->name) + (option->value ? strlen(option->value) : 0) + 6);
    for (size_t i = 0; (option = command_option_at(command, i)); i++) {
        terminal_printf(&t, STYLE_PLAIN, "  %s %s", option->name, option->value ? option->value : "");
        terminal_printf(&t, STYLE_PLAIN, "%*s", (int)(column - t.column), "");
        terminal_wrap(&t, STYLE_PLAIN, column, option->help);
        terminal_end_line(&t);
    }
    return cli_show(&t, STDOUT_FILENO);
}

static int code_of(const struct command_option *option, size_t position)
{
    return option->name[1] == '-' ? FIRST_LONG + (int)position : option->name[1];
}

struct getopt_tables {
    char shorts[2 * MAX_OPTIONS];
    struct option longs[MAX_OPTIONS];
};

static void make_tables(const struct command *command, struct getopt_tables *out)
{
    /* Operands come in their turn, and getopt_long prints nothing. */
    *out = (struct getopt_tables){"-:h", {{"help", no_argument, NULL, HELP}}};
    struct option *next = out->longs + 1;
    const struct command_option *option;
    for (size_t i = 0; i < MAX_OPTIONS - 2 && (option = command_option_at(command, i)); i++) {
        int code = code_of(option, i);
        if (code >= FIRST_LONG)
            *next++ = (struct option){option->name + 2, option->value ? required_argument : no_argument, NULL, code};
        else
            memcpy(strchr(out->shorts, 0), (char[]){(char)code, option->value ? ':' : 0}, 2);
    }
}

/* Adds the option that getopt_long has just returned. */
static int add_option(const struct command *command, int code, char **argv, struct arguments *out)
{
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(command, i)) && code_of(option, i) != code;) i++;
    if (!option) return EXIT_TROUBLE;
    const char *kind = option->value ? option->value : "", *value = optarg ? optarg : "";
    value += code < FIRST_LONG && value[0] == '='; /* -o=FILE */
    bool is_file = str_is(kind, "FILE");
    if ((is_file || str_is(kind, "FOLDER")) && (!value[0] || (value[0] == '-' && value[1])))
        return cli_fail("%s needs a %s", option->name, is_file ? "file name" : "folder");
    /* `--max-peak 8 GiB` without quotes. */
    if (str_is(kind, "SIZE") && value[0] && isdigit((unsigned char)value[strlen(value) - 1]) && argv[optind] &&
        size_is_unit(argv[optind]))
        value = arena_printf(&out->arena, "%s %s", value, argv[optind++]);
    (void)vec_add(&out->options, (struct given_option){option->name, value});
    return 0;
}

static int parse(const struct command *command, int argc, char **argv, struct arguments *out, bool *wants_help)
{
    struct getopt_tables tables;
    make_tables(command, &tables);
    out->operands = (char **)arena_alloc(&out->arena, (size_t)argc, sizeof *out->operands);
    while (optind < argc && !command_program_starts(command, argv[optind]) && !*wants_help) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, tables.shorts, tables.longs, NULL);
        if (code == -1) break;
        if (code == UNKNOWN) return cli_fail("unknown option '%s'; see `caulk %s --help`", word, command->name);
        if (code == HELP)
            *wants_help = true;
        else if (code == OPERAND)
            out->operands[out->operand_count++] = optarg;
        else if (add_option(command, code == NO_VALUE ? optopt : code, argv, out))
            return EXIT_TROUBLE;
    }
    while (optind < argc) out->operands[out->operand_count++] = argv[optind++];
    return 0;
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {0};
    bool wants_help = false;
    int status = parse(command, argc, argv, &arguments, &wants_help);
    if (!status) status = wants_help ? print_help(command) : command->run(&arguments);
    vec_free(&arguments.options);
    arena_free(&arguments.arena);
    return status;
}
