/* command.h: a command as one table, from which its parsing, its --help and its completion are all made. */
#ifndef CAULK_COMMAND_H
#define CAULK_COMMAND_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/vec.h"

/* The operands of a command that starts the user's program. Its options end where the program begins. */
#define PROGRAM_OPERANDS "SCRIPT [ARGS]"

struct command_option {
    const char *name; /* "--json" or "-o"; NULL ends a list */
    const char
        *value; /* NULL for a switch. Else a placeholder such as FILE, FOLDER or SIZE, or choices: "leak|waste" */
    const char *help;
};

struct given_option {
    const char *name, *value; /* the value is "" if there is none */
};

struct arguments {
    VEC(struct given_option) options;
    char **operands; /* they end with NULL */
    size_t operand_count;
    struct arena arena; /* lives as long as the command runs */
};

enum { MAX_OPTION_LISTS = 4 };

struct command {
    const char *name;
    const char *operands; /* placeholders, or choices, as the usage line shows them */
    const char *summary;  /* for the list of commands; NULL leaves it out */
    const char *about;
    const struct command_option *options[MAX_OPTION_LISTS]; /* lists, since commands share some */
    int (*run)(struct arguments *arguments);                /* returns the exit status */
};

/* argv[0] is the command's name. Parses the rest, and then runs the command or prints its help or the mistake. */
int command_main(const struct command *command, int argc, char **argv);
/* The option at that position in all its lists, or NULL past the last. */
const struct command_option *command_option_at(const struct command *command, size_t position);
/* Whether the word is the first of the user's program: SCRIPT, -m, -c or --. */
bool command_program_starts(const struct command *command, const char *word);
/* The last value that the option was given, or NULL if it was not. */
const char *arguments_get(const struct arguments *arguments, const char *name);

#endif
